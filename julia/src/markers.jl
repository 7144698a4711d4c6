# Functions that the export recognises, and gives a meaning in the derivative. In plain Julia each
# just computes its value.

"Calls Julia's own method, not the one that known.jl or a rule puts in its place."
@inline original(f::F, args::Vararg{Any,N}) where {F,N} =
    invoke(f, Tuple{map(Core.Typeof, args)...}, args...)

"`f(args...)`, with the derivative of the C function `name`."
@noinline Base.@constprop :none like(::Val{name}, f::F, args::Vararg{Any,N}) where {name,F,N} =
    original(f, args...)

"`f(args...)`, with derivative zero. So is that of all that it overwrites."
@noinline Base.@constprop :none frozen(f::F, args::Vararg{Any,N}) where {F,N} = original(f, args...)

"""
`f(args...)`, run by code that Julia compiles for itself, which spares us the text and I/O routines.
It must not write to active floats, and its result is a constant.
"""
@noinline Base.@constprop :none native(f::F, args::Vararg{Any,N}) where {F,N} =
    Base.inferencebarrier(f)(args...)

"`f(args...)` on numbers alone, with derivative zero. Its body is not looked at."
@inline detached(f::F, args::Vararg{Any,N}) where {F,N} = like(Val(:__ad_julia_native), f, args...)

"""
    checkpoint(bytes)

In the body of a loop: reverse mode keeps about `bytes` bytes of snapshots for that loop and runs
its iterations again, instead of taping them all.
"""
@inline checkpoint(bytes::Integer) = (like(Val(:ad_checkpoint), hold, Int64(bytes)); nothing)
@inline hold(bytes::Int64) = (Base.donotdelete(bytes); nothing)

"`value`, with the derivative of `model`."
@noinline Base.@constprop :none graft(value::T, model::T) where {T<:IEEEFloat} =
    (Base.donotdelete(model); value)
@inline graft(value::Complex{T}, model::Complex) where {T} =
    Complex(graft(real(value), T(real(model))), graft(imag(value), T(imag(model))))

"Hides the length from Julia, which would put a short constant one's elements into the header."
@noinline new_memory(::Type{M}, length::Int) where {M} = Core.memorynew(M, length)

"`getfield` for an index or name that only the run knows."
@noinline @generated function select_field(x, key::Union{Int,Symbol})
    keys = key === Int ? (1:fieldcount(x)) : fieldnames(x)
    tests = (:(key === $(QuoteNode(each)) && return getfield(x, $i)) for (i, each) in enumerate(keys))
    return Expr(:block, tests..., :(throw(key isa Int ? BoundsError(x, key) : FieldError(typeof(x), key))))
end
