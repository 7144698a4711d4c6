# The table of known functions, continued for LinearAlgebra.
#
# ad-opt has rules for the real dot, nrm2, axpy, scal, copy, gemv, ger and gemm. The other routines
# that LinearAlgebra leans on are written in those, or as loops.

using LinearAlgebra: BLAS, LAPACK, BlasComplex, BlasFloat, BlasInt, BlasReal, checksquare, lu, lu!, RowMaximum
using LinearAlgebra: LowerTriangular, UpperTriangular

const Flag = AbstractChar
const Matrixlike{T} = AbstractVecOrMat{T}

#### Shortcuts at special values, which would lose the slope there

@known Base.:\(A::StridedMatrix{<:BlasFloat}, B::Matrixlike) =
    size(A, 1) == size(A, 2) ? lu(A) \ B : original(\, A, B)
@known Base.inv(A::StridedMatrix{<:BlasFloat}) = (checksquare(A); LinearAlgebra.inv!(lu(A)))
@known LinearAlgebra.det(A::StridedMatrix{<:BlasFloat}) = determinant(lu(A; check = false))
@known LinearAlgebra.logabsdet(A::StridedMatrix{<:BlasFloat}) = LinearAlgebra.logabsdet(lu(A; check = false))
@known LinearAlgebra.dot(x::StridedVector{<:Float}, A::AbstractMatrix{<:Float}, y::StridedVector{<:Float}) =
    LinearAlgebra.dot(x, A * y)
@known LinearAlgebra.mat_vec_scalar(A, x, scale) = (A * x) .* scale
@known LinearAlgebra.mat_mat_scalar(A, B, scale) = (A * B) .* scale

"The product of the pivots, even if one is zero."
function determinant(F::LinearAlgebra.LU{T}) where {T}
    product = one(T)
    for i in 1:checksquare(F)
        product *= F.ipiv[i] == i ? F.factors[i, i] : -F.factors[i, i]
    end
    # Elimination stops at a zero pivot, so only the last may be one without harm to the slope.
    0 < F.info < size(F, 1) && require_constant(floats(F.factors), SingularDeterminant())
    return product
end

struct SingularDeterminant <: Refusal end
reason(::SingularDeterminant) = "`det` cannot be differentiated at this singular matrix"

"`scale * x`, which is zero if `scale` is, as in BLAS."
@inline scaled(scale::Bool, x) = scale ? x : zero(x)
@inline scaled(scale, x) = iszero(scale) && !isfinite(x) ? zero(scale * x) : scale * x

@known function LinearAlgebra.mul!(C::StridedVecOrMat{<:Float}, A::Matrixlike, B::Matrixlike, α::Real, β::Real)
    special = α isa Float && (iszero(α) || isone(α)) || β isa Float && iszero(β)
    special || return original(LinearAlgebra.mul!, C, A, B, α, β)
    return update!(C, α, original(LinearAlgebra.mul!, similar(C), A, B, true, false), β)
end

#### BLAS

function update!(C, α, product, β)
    axes(C) == axes(product) || throw(DimensionMismatch("the product has size $(size(product)), not $(size(C))"))
    for i in eachindex(C, product)
        @inbounds C[i] = α * product[i] + scaled(β, C[i])
    end
    return C
end

@inline in_triangle(uplo::Flag, i, j) = uplo == 'U' ? i <= j : i >= j

"`A`, its transpose or its adjoint, as a new matrix."
function oriented(trans::Flag, A::Matrixlike)
    trans == 'N' && return [A[i, j] for i in axes(A, 1), j in axes(A, 2)]
    return [trans == 'C' ? conj(A[j, i]) : A[j, i] for i in axes(A, 2), j in axes(A, 1)]
end

"The symmetric or Hermitian matrix with this triangle."
function mirrored(mirror, uplo::Flag, A::AbstractMatrix{T}) where {T}
    entry(i, j) = i == j && mirror === conj ? T(real(A[i, i])) : in_triangle(uplo, i, j) ? A[i, j] : mirror(A[j, i])
    return [entry(i, j) for i in 1:checksquare(A), j in axes(A, 2)]
end

function triangle(uplo::Flag, diag::Flag, A::AbstractMatrix{T}) where {T}
    entry(i, j) = i == j && diag == 'U' ? one(T) : in_triangle(uplo, i, j) ? A[i, j] : zero(T)
    return [entry(i, j) for i in 1:checksquare(A), j in axes(A, 2)]
end

"`A * B`, without LinearAlgebra's choice among routines."
function product(A::AbstractMatrix{T}, B::Matrixlike{T}) where {T}
    size(A, 2) == size(B, 1) || throw(DimensionMismatch("cannot multiply sizes $(size(A)) and $(size(B))"))
    C = zeros(T, size(A, 1), Base.tail(size(B))...)
    if T <: BlasReal
        return B isa AbstractVector ? BLAS.gemv!('N', true, A, B, false, C) : BLAS.gemm!('N', 'N', true, A, B, false, C)
    end
    @inbounds for j in axes(B, 2), k in axes(B, 1), i in axes(A, 1)
        C[i, j] += A[i, k] * B[k, j]
    end
    return C
end

on_side(side::Flag, A, B) = side == 'L' ? product(A, B) : product(B, A)

for (mirror, flip, vector, matrix, rank) in (
    (identity, 'T', :symv!, :symm!, :syrk!),
    (conj, 'C', :hemv!, :hemm!, :herk!),
)
    @eval begin
        @known BLAS.$vector(
            uplo::Flag, α::Number, A::AbstractMatrix{T}, x::AbstractVector{T}, β::Number, y::AbstractVector{T},
        ) where {T<:BlasFloat} =
            update!(y, α, product(mirrored($mirror, uplo, A), x), β)
        @known BLAS.$matrix(
            side::Flag, uplo::Flag, α::Number, A::AbstractMatrix{T}, B::AbstractMatrix{T}, β::Number,
            C::AbstractMatrix{T},
        ) where {T<:BlasFloat} =
            update!(C, α, on_side(side, mirrored($mirror, uplo, A), B), β)
        @known function BLAS.$rank(
            uplo::Flag, trans::Flag, α::Number, A::Matrixlike{T}, β::Number, C::AbstractMatrix{T},
        ) where {T<:BlasFloat}
            left = oriented(trans, A)
            full = product(left, oriented($flip, left))
            size(full) == size(C) || throw(DimensionMismatch("the product has size $(size(full)), not $(size(C))"))
            for j in axes(C, 2), i in axes(C, 1)
                in_triangle(uplo, i, j) && (C[i, j] = α * full[i, j] + scaled(β, C[i, j]))
            end
            return C
        end
    end
end

@known BLAS.gemv!(
    trans::Flag, α::Number, A::Matrixlike{T}, x::AbstractVector{T}, β::Number, y::AbstractVector{T},
) where {T<:BlasComplex} =
    update!(y, α, product(oriented(trans, A), x), β)
@known BLAS.gemm!(
    transA::Flag, transB::Flag, α::Number, A::Matrixlike{T}, B::Matrixlike{T}, β::Number, C::Matrixlike{T},
) where {T<:BlasComplex} =
    update!(C, α, reshape(product(oriented(transA, A), oriented(transB, B)), size(C)), β)
@known BLAS.trmv!(
    uplo::Flag, trans::Flag, diag::Flag, A::AbstractMatrix{T}, x::AbstractVector{T},
) where {T<:BlasFloat} =
    update!(x, true, product(oriented(trans, triangle(uplo, diag, A)), x), false)
@known BLAS.trmm!(
    side::Flag, uplo::Flag, trans::Flag, diag::Flag, α::Number, A::AbstractMatrix{T}, B::AbstractMatrix{T},
) where {T<:BlasFloat} =
    update!(B, α, on_side(side, oriented(trans, triangle(uplo, diag, A)), B), false)

function check_lengths(x, y)
    length(x) == length(y) || throw(DimensionMismatch("the lengths are $(length(x)) and $(length(y))"))
end

function sum_of_products(f, x::AbstractArray{T}, y) where {T}
    check_lengths(x, y)
    return foldl((total, (a, b)) -> total + f(a) * b, zip(x, y); init = zero(T))
end

function combine!(α, x, β, y)
    check_lengths(x, y)
    for (i, j) in zip(eachindex(x), eachindex(y))
        @inbounds y[j] = α * x[i] + scaled(β, y[j])
    end
    return y
end

@known BLAS.dotc(x::AbstractArray{T}, y::AbstractArray{T}) where {T<:BlasComplex} = sum_of_products(conj, x, y)
@known BLAS.dotu(x::AbstractArray{T}, y::AbstractArray{T}) where {T<:BlasComplex} = sum_of_products(identity, x, y)
@known BLAS.nrm2(x::AbstractArray{<:BlasComplex}) = LinearAlgebra.generic_norm2(x)
@known BLAS.asum(x::AbstractArray{<:BlasFloat}) = sum(each -> abs(real(each)) + abs(imag(each)), x)
@known BLAS.iamax(x::AbstractArray{<:BlasFloat}) = native(BLAS.iamax, x)::BlasInt
@known BLAS.axpy!(α::Number, x::AbstractArray{T}, y::AbstractArray{T}) where {T<:BlasComplex} = combine!(α, x, true, y)
@known BLAS.axpby!(α::Number, x::AbstractArray{T}, β::Number, y::AbstractArray{T}) where {T<:BlasFloat} =
    combine!(α, x, β, y)

#### Triangular systems, LU and Cholesky

"Overwrites `B` with the solution for that triangle of `A`, its transpose or its adjoint."
function substitute!(uplo::Flag, trans::Flag, diag::Flag, A::AbstractMatrix, B::Matrixlike)
    n = checksquare(A)
    size(B, 1) == n || throw(DimensionMismatch("the right-hand side has $(size(B, 1)) rows, not $n"))
    entry(i, j) = @inbounds trans == 'N' ? A[i, j] : trans == 'T' ? A[j, i] : conj(A[j, i])
    upper = (uplo == 'U') == (trans == 'N')
    @inbounds for column in axes(B, 2), step in 1:n
        j = upper ? n + 1 - step : step
        x = B[j, column] = diag == 'U' ? B[j, column] : B[j, column] / entry(j, j)
        for i in (upper ? (1:(j - 1)) : ((j + 1):n))
            B[i, column] -= entry(i, j) * x
        end
    end
    return B
end

function check_diagonal(diag::Flag, A::AbstractMatrix)
    for i in 1:checksquare(A)
        diag == 'N' && iszero(A[i, i]) && throw(LinearAlgebra.SingularException(i))
    end
end

function swap_rows!(B::Matrixlike, i::Integer, k::Integer)
    for j in axes(B, 2)
        B[i, j], B[k, j] = B[k, j], B[i, j]
    end
end

identity_like(A::AbstractMatrix{T}) where {T} = [T(i == j) for i in axes(A, 1), j in axes(A, 2)]

function copy_triangle!(uplo::Flag, diag::Flag, A::AbstractMatrix, source::AbstractMatrix)
    for j in axes(A, 2), i in axes(A, 1)
        in_triangle(uplo, i, j) && (i != j || diag == 'N') && (A[i, j] = source[i, j])
    end
    return A
end

@known BLAS.trsv!(
    uplo::Flag, trans::Flag, diag::Flag, A::AbstractMatrix{T}, x::AbstractVector{T},
) where {T<:BlasFloat} =
    substitute!(uplo, trans, diag, A, x)

@known function BLAS.trsm!(
    side::Flag, uplo::Flag, trans::Flag, diag::Flag, α::T, A::AbstractMatrix{T}, B::AbstractMatrix{T},
) where {T<:BlasFloat}
    side == 'L' && return update!(B, α, substitute!(uplo, trans, diag, A, B), false)
    flip = trans == 'C' ? 'C' : 'T'
    solution = substitute!(uplo, trans == 'N' ? 'T' : 'N', diag, A, oriented(flip, B))
    return update!(B, α, oriented(flip, solution), false)
end

@known function LAPACK.trtrs!(
    uplo::Flag, trans::Flag, diag::Flag, A::AbstractMatrix{T}, B::Matrixlike{T},
) where {T<:BlasFloat}
    check_diagonal(diag, A)
    return substitute!(uplo, trans, diag, A, B)
end

@known LAPACK.trtri!(uplo::Flag, diag::Flag, A::AbstractMatrix{<:BlasFloat}) =
    copy_triangle!(uplo, diag, A, LAPACK.trtrs!(uplo, 'N', diag, A, identity_like(A)))

@known function LinearAlgebra.lu!(A::StridedMatrix{<:BlasFloat}, pivot::RowMaximum)
    return LinearAlgebra.generic_lufact!(A, pivot)
end
@known Core.kwcall(keywords::NamedTuple, ::typeof(lu!), A::StridedMatrix{<:BlasFloat}, pivot::RowMaximum) =
    LinearAlgebra.generic_lufact!(A, pivot; keywords...)

@known function LAPACK.getrs!(
    trans::Flag, A::AbstractMatrix{T}, pivots::AbstractVector{BlasInt}, B::Matrixlike{T},
) where {T<:BlasFloat}
    size(B, 1) == checksquare(A) ||
        throw(DimensionMismatch("B has leading dimension $(size(B, 1)), but needs $(size(A, 1))"))
    if trans == 'N'
        foreach(i -> swap_rows!(B, i, pivots[i]), eachindex(pivots))
        return substitute!('U', trans, 'N', A, substitute!('L', trans, 'U', A, B))
    end
    substitute!('L', trans, 'U', A, substitute!('U', trans, 'N', A, B))
    foreach(i -> swap_rows!(B, i, pivots[i]), reverse(eachindex(pivots)))
    return B
end

@known LAPACK.getri!(A::AbstractMatrix{<:BlasFloat}, pivots::AbstractVector{BlasInt}) =
    copyto!(A, LAPACK.getrs!('N', A, pivots, identity_like(A)))

@known function LAPACK.lacpy!(B::AbstractMatrix{T}, A::AbstractMatrix{T}, uplo::Flag) where {T<:BlasFloat}
    for j in axes(A, 2), i in axes(A, 1)
        (!(uplo in ('U', 'L')) || in_triangle(uplo, i, j)) && (B[i, j] = A[i, j])
    end
    return B
end

@known LinearAlgebra._chol!(A::StridedMatrix{<:BlasFloat}, side::Type{<:Union{UpperTriangular,LowerTriangular}}) =
    invoke(LinearAlgebra._chol!, Tuple{AbstractMatrix,Type{side}}, A, side)

@known function LAPACK.potrs!(uplo::Flag, A::AbstractMatrix{T}, B::Matrixlike{T}) where {T<:BlasFloat}
    first, second = uplo == 'U' ? ('C', 'N') : ('N', 'C')
    return substitute!(uplo, second, 'N', A, substitute!(uplo, first, 'N', A, B))
end

@known LAPACK.potri!(uplo::Flag, A::AbstractMatrix{<:BlasFloat}) =
    copy_triangle!(uplo, 'N', A, LAPACK.potrs!(uplo, A, identity_like(A)))
