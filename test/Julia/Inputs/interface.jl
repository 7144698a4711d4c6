# The modes, annotations and results of `autodiff`, `gradient` and `jacobian`.

include("check.jl")

square(x) = x^2
scale!(y, x, s) = (y .= s .* x .^ 2; nothing)

struct Pair2
    scale::Float64
    values::Vector{Float64}
end

@testset "autodiff" begin
    @test autodiff(Reverse, square, Active, Active(10.0)) === ((20.0,),)
    @test autodiff(Reverse, square, Active(10)) === ((20.0,),)
    @test autodiff(ReverseWithPrimal, square, Active, Active(3.0f0)) === ((6.0f0,), 9.0f0)
    @test autodiff(Forward, square, Duplicated(10.0, 2.0)) === (40.0,)
    @test autodiff(ForwardWithPrimal, square, DuplicatedNoNeed, Duplicated(10.0, 2.0)) === (40.0, 100.0)
    @test autodiff(ForwardWithPrimal, square, Const, Duplicated(10.0, 2.0)) === (100.0,)
    @test autodiff(Forward, x -> x .^ 2, Duplicated([1.0, 2.0], [1.0, 1.0])) == ([2.0, 4.0],)
    @test autodiff(Forward, x -> X, Duplicated(1.0, 1.0)) == (zero(X),)

    y, dy, dx = zeros(2), [1.0, 10.0], [100.0, 100.0]
    @test autodiff(Reverse, scale!, Const, DuplicatedNoNeed(y, dy), Duplicated([1.0, 2.0], dx), Active(3.0)) ===
          ((nothing, nothing, 41.0),)
    @test (dy, dx) == ([0, 0], [106, 220])
    @test autodiff(Forward, scale!, Duplicated(y, dy), Duplicated([1.0, 2.0], [1.0, 1.0]), Const(3.0)) === ()
    @test (y, dy) == ([3, 12], [6, 12])

    closure = let weights = [2.0, 3.0]
        x -> weights[1] * weights[2] * x
    end
    shadow = make_zero(closure)
    @test autodiff(Reverse, Duplicated(closure, shadow), Active, Active(5.0)) === ((6.0,),)
    @test shadow.weights == [15, 10]
end

@testset "shadows keep the shape of their primals" begin
    extend!(v) = (push!(v, v[1] * v[2]); sum(v))
    # The primal has room to grow, and its shadow has none.
    v, dv = sizehint!([2.0, 3.0], 100), zeros(2)
    autodiff(Reverse, extend!, Active, Duplicated(v, dv))
    @test (v, dv) == ([2, 3, 6], [4, 3, 0])

    v, dv = [2.0, 3.0], zeros(2)
    autodiff(Reverse, extend!, Active, Duplicated(v, dv))
    @test (v, dv) == ([2, 3, 6], [4, 3, 0])
    @test gradient(extend!, [2.0, 3.0]) == ([4, 3],)

    @test_throws "sizes are (2,) and (1,)" autodiff(Reverse, extend!, Active, Duplicated(ones(2), zeros(1)))
    @test_throws "different indices" autodiff(Reverse, sum, Active, Duplicated(view(X, 1:2), view(zero(X), 3:4)))
    @test_throws "its own shadow" autodiff(Reverse, sum, Active, Duplicated(X, X))
    @test autodiff(Forward, sum, Duplicated(X, X)) === (sum(X),)
    @test_throws "cannot be Active" autodiff(Reverse, sum, Active, Active(X))
    @test_throws "use Active(x)" autodiff(Reverse, square, Active, Duplicated(1.0, 0.0))
    @test_throws "no Active argument" autodiff(Forward, square, Active(1.0))
    @test_throws "needs an annotation" autodiff(Reverse, square, 1.0)
    @test_throws "BigFloat" gradient(square, big(1.0))
end

@testset "gradient and jacobian" begin
    @test gradient((x, n, c) -> c * x^n, 2.0, 3, Const(2.0)) === (24.0, nothing, nothing)
    @test gradient(dot, X, X) == (X, X)
    @test gradient(Forward, x -> sum(abs2, x), X) == (2X,)
    @test gradient(ReverseWithPrimal, square, 3.0f0) === (; derivs = (6.0f0,), val = 9.0f0)
    found = only(gradient(p -> p.scale * sum(p.values), Pair2(2.0, [1.0, 3.0])))
    @test (found.scale, found.values) == (4, [2, 2])

    curve(x, s) = [x[1] * x[2], s * x[2], 1]
    @test jacobian(curve, [2.0, 3.0], 5.0) == ([3 2; 0 5; 0 0], [0, 3, 0])
    @test jacobian(Reverse, curve, [2.0, 3.0], 5.0) == ([3 2; 0 5; 0 0], [0, 3, 0])

    buffer = zeros(4)
    @test gradient(x -> sum(buffer .= x .^ 2), X)[1] ≈ 2X
end

inner(x) = 2x
outer(x) = inner(x)^2
compiled() = length(MLIRAD.CACHE.constants)

@test gradient(outer, 1.0) === (8.0,)
count_before = compiled()
unrelated(x) = x
@test gradient(outer, 2.0) === (16.0,)
@test compiled() == count_before
inner(x) = 3x
@test gradient(outer, 1.0) === (18.0,)
outer(x) = inner(x)
@test gradient(outer, 1.0) === (3.0,)

@test_throws "Julia 1.11.4" MLIRAD.check_version(v"1.11.4")
withenv("MLIR_AD_PREFIX" => @__DIR__) do
    @test_throws "has no bin/ad-opt" gradient(unrelated, 1.0)
end
