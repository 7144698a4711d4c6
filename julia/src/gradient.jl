# `gradient` and `jacobian`, which set up the shadows themselves.

"`args`, with a copy in place of each that shares floats with an earlier one."
independent(::Tuple{}, earlier...) = ()
function independent(args::Tuple, earlier...)
    arg = first(args)
    shared = !(arg isa Const) && any(map(other -> overlap(plain(other), arg), earlier))
    return (shared ? deepcopy(arg) : arg, independent(Base.tail(args), earlier..., arg)...)
end

plain(x::Const) = x.val
plain(x) = x

zero_input(x::Const) = constant(box(x.val))
zero_input(x) = with_shadow(x, make_zero(x))
zero_input(x::Annotation) =
    throw(ArgumentError("gradient and jacobian take plain values or Const; use autodiff for $(nameof(typeof(x)))"))

"`differentiate`, which gives the function a shadow if that keeps active data in buffers that it captures."
function differentiate_closure(reverse::Val, operands::Tuple)
    value, derivative, f, inputs... = operands
    if f.shadow === nothing && has_mutable_floats(eltype(f.primal))
        refusal = find_derivative(Tuple{typeof(reverse),typeof(operands)}).address
        if refusal isa DifferentiationError && contains(refusal.message, "has no shadow")
            return differentiate(reverse, (value, derivative, zero_input(f.primal[]), inputs...))
        end
    end
    return differentiate(reverse, operands)
end

"Reverse mode, after which the shadows have the shapes that the arguments had before it."
function find_adjoints!(operands::Tuple)
    saved = map(input -> input.shadow === nothing ? () : snapshot(input.shadow[]), operands[4:end])
    differentiate_closure(Val(true), operands)
    foreach(restore!, saved)
    return
end

"A shadow as a derivative: `nothing` for what has no floats."
present(x::T) where {T} = has_floats(T) ? x : nothing
present(x::Union{Tuple,NamedTuple}) = has_floats(typeof(x)) ? map(present, x) : nothing
derivative_in(input::Operand) = input.shadow === nothing ? nothing : present(input.shadow[])

"""
    gradient([mode], f, args...)

The gradient of the real-valued `f`: a tuple with a member shaped like each argument, or `nothing` for one
that has no floats or is wrapped in [`Const`](@ref). With a `WithPrimal` mode the result is
`(; derivs, val)`.

```julia
gradient((x, n) -> sum(x .^ n), [1.0, 2.0], 3)    # ([3.0, 12.0], nothing)
```
"""
gradient(f::F, args::Vararg{Any,N}) where {F,N} = gradient(Reverse, f, args...)

function gradient(mode::ReverseMode, f::F, args::Vararg{Any,N}) where {F,N}
    inputs = map(zero_input, independent(args))
    all = operands(mode, Active, (operand(mode, annotate(f)), inputs...))
    find_adjoints!(all)
    return with_value(mode, map(derivative_in, inputs), all[1].primal)
end

function gradient(mode::ForwardMode, f::F, args::Vararg{Any,N}) where {F,N}
    value, blocks = partials(mode, f, args)
    as_scalar(value)
    derivs = map((arg, block) -> block === nothing ? nothing : present(with_floats(arg, vec(block))), args, blocks)
    return with_value(mode, derivs, Ref(value))
end

with_value(::Mode{false}, derivs, _) = derivs
with_value(::Mode{true}, derivs, sink) = (; derivs, val = sink[])

"""
    jacobian([mode], f, args...)

A tuple with the derivative of `f` in each argument, an array of size `(size(f(args...))..., size(x)...)`,
or `nothing` as for [`gradient`](@ref). A value that is neither a real number nor an array of them counts as the
vector of its floats. The default, `Forward`, runs `f` once per input; `Reverse` runs it once per output.
`f` is given copies of the arguments.
"""
jacobian(f::F, args::Vararg{Any,N}) where {F,N} = jacobian(Forward, f, args...)

function jacobian(mode::Mode, f::F, args::Vararg{Any,N}) where {F,N}
    value, blocks = partials(mode, f, args)
    derivs = map(args, blocks) do arg, block
        block === nothing && return nothing
        shaped = reshape(convert(Matrix{float_type(arg)}, block), shape(value)..., shape(arg)...)
        return ndims(shaped) == 0 ? shaped[] : shaped
    end
    return with_value(mode, derivs, Ref(value))
end

shape(::Real) = ()
shape(x::Union{Array{<:IEEEFloat},SubArray{<:IEEEFloat}}) = size(x)
shape(x::AbstractArray{<:Real}) = size(x)
shape(x) = (length(floats(x)),)

float_type(::Union{T,AbstractArray{T}}) where {T<:IEEEFloat} = T
float_type(_) = Float64

is_input(x) = !(x isa Const) && has_floats(typeof(x))
fresh_input(x) = zero_input(x isa Const ? Const(deepcopy(x.val)) : deepcopy(x))

"`f`, with an array of reals as its result made dense, so that its floats are its elements."
struct Dense{F}
    f::F
end

(dense::Dense)(args::Vararg{Any,N}) where {N} = densify(dense.f(args...))
densify(x::Union{Array{<:IEEEFloat},SubArray{<:IEEEFloat}}) = x
densify(x::AbstractArray{<:Real}) = Array{Float64}(x)
densify(x::Integer) = Float64(x)
densify(x) = x

function check_input(x)
    x isa AbstractArray{<:IEEEFloat} && !(x isa Union{Array,Memory,SubArray}) &&
        throw(ArgumentError("this needs a dense array, not a $(typeof(x)); pass collect(x), or wrap it in Const"))
end

"The value of `f`, and for each argument the matrix of the derivatives of its floats."
function partials(mode::Mode, f, args::Tuple)
    foreach(check_input, args)
    value = plain(f)(map(each -> deepcopy(plain(each)), args)...)
    rows = length(floats(densify(value)))
    blocks = map(each -> is_input(each) ? zeros(rows, length(floats(each))) : nothing, args)
    fill_partials!(blocks, mode, constant(box(Dense(plain(f)))), args, rows)
    return value, blocks
end

function fill_partials!(blocks::Tuple, ::ForwardMode, f::Operand, args::Tuple, ::Int)
    for (position, block) in enumerate(blocks), column in 1:(block === nothing ? 0 : size(block, 2))
        inputs = map(fresh_input, args)
        shadow = inputs[position].shadow
        shadow[] = with_floats(shadow[], Float64.(axes(block, 2) .== column))
        result = Operand(Floats([]), Floats([]))
        differentiate_closure(Val(false), (constant(Discard()), result, f, inputs...))
        block[:, column] = result.shadow.list
    end
end

function fill_partials!(blocks::Tuple, ::ReverseMode, f::Operand, args::Tuple, rows::Int)
    for row in 1:rows
        inputs = map(fresh_input, args)
        result = Operand(Component(row, 0), Component(row, 1))
        find_adjoints!((constant(Discard()), result, f, inputs...))
        foreach((block, input) -> block === nothing || (block[row, :] = floats(input.shadow[])), blocks, inputs)
    end
end
