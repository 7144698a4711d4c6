# The table of known functions: those of Julia that are not differentiated as they are written.

"Puts a method into the table. It must compute what Julia's own does."
macro known(definition)
    return esc(:(@consistent_overlay KNOWN $definition))
end

const Float = IEEEFloat
const ComplexFloat = Complex{<:IEEEFloat}

#### Real functions. Base computes them from bits and tables, and treats special points apart.

for f in (:sin, :cos, :tan, :asin, :acos, :atan, :sinh, :cosh, :tanh, :asinh, :acosh, :atanh,
          :exp, :exp2, :exp10, :expm1, :log, :log2, :log10, :log1p, :cbrt)
    @eval @known Base.$f(x::Float) = like($(Val(f)), $f, x)
end
for f in (:exp, :exp2, :exp10)
    fast = Symbol(f, :_fast)
    @eval @known Base.FastMath.$fast(x::Union{Float32,Float64}) = like($(Val(f)), Base.FastMath.$fast, x)
end
for (f, name) in (:atan => :atan2, :hypot => :hypot, :^ => :pow, :rem => :fmod)
    @eval @known Base.$f(x::T, y::T) where {T<:Float} = like($(Val(name)), $f, x, y)
end

"`x`, with derivative zero."
@inline held(x::Float) = graft(x, zero(x))
@inline held(z::ComplexFloat) = graft(z, zero(z))

"""
`f(x, rest...)`, whose derivative in `x` is `slope(x, value)`. A slope that needs `f`, or a function whose own
slope does, calls it `detached`.
"""
@inline function sloped(slope::S, f::F, x, rest...) where {S,F}
    value = detached(f, x, rest...)
    return graft(value, oftype(value, slope(held(x), value) * x))
end

const DEGREE = π / 180

@known Base.sinpi(x::Float) = sloped((x, _) -> π * detached(cospi, x), sinpi, x)
@known Base.cospi(x::Float) = sloped((x, _) -> -π * detached(sinpi, x), cospi, x)
@known Base.tanpi(x::Float) = sloped((_, y) -> π * (1 + y^2), tanpi, x)
@known Base.sind(x::Float) = sloped((x, _) -> DEGREE * detached(cosd, x), sind, x)
@known Base.cosd(x::Float) = sloped((x, _) -> -DEGREE * detached(sind, x), cosd, x)
@known Base.sinc(x::Float) = sloped((x, _) -> detached(cosc, x), sinc, x)
@known Base.mod2pi(x::Float) = sloped((_, _) -> 1, mod2pi, x)
@known Base.rem2pi(x::Float, mode::RoundingMode) = sloped((_, _) -> 1, rem2pi, x, mode)
@known Base.nextfloat(x::Float, steps::Integer) = sloped((_, _) -> 1, nextfloat, x, steps)
@known Base.truncbits(x::Float, bits) = sloped((_, _) -> 1, Base.truncbits, x, bits)
@known Base.ldexp(x::Float, n::Integer) = sloped((x, _) -> detached(ldexp, one(x), n), ldexp, x, n)
@known Base.significand(x::Float) = sloped((x, y) -> iszero(x) ? one(x) : y / x, significand, x)
@known Base.:^(x::Float, n::Integer) = sloped((x, _) -> iszero(n) ? zero(x) : n * detached(^, x, n - 1), ^, x, n)

@known function Base.frexp(x::Float)
    fraction, power = detached(frexp, x)
    return graft(fraction, ldexp(x, -power)), power
end

for (f, scale) in (:sincos => 1, :sincospi => π, :sincosd => DEGREE)
    @eval @known function Base.$f(x::T) where {T<:Float}
        s, c = detached($f, x)
        return graft(s, T($scale) * c * x), graft(c, -T($scale) * s * x)
    end
end

# These read the bits of a float, and give a constant.
@known Base.exponent(x::Float) = detached(exponent, x)
@known Base.eps(x::Float) = detached(eps, x)
@known Base.hash(x::Float, seed::UInt) = detached(hash, x, seed)
@known Base.decompose(x::Float) = detached(Base.decompose, x)
@known Base.unsafe_trunc(::Type{T}, x::Float) where {T<:Union{Int128,UInt128}} = detached(unsafe_trunc, T, x)

#### Complex functions. Base scales by exponents, and has shortcuts on the axes that lose the slope.

for (f, slope) in (
    :sqrt => :(inv(2w)), :inv => :(-w^2), :exp => :w, :expm1 => :(exp(z)),
    :log => :(inv(z)), :log1p => :(inv(1 + z)),
    :sin => :(detached(cos, z)), :cos => :(-detached(sin, z)), :tan => :(1 + w^2),
    :sinh => :(detached(cosh, z)), :cosh => :(detached(sinh, z)), :tanh => :(1 - w^2),
    :asin => :(inv(detached(cos, w))), :acos => :(-inv(detached(sin, w))), :atan => :(inv(1 + z^2)),
    :asinh => :(inv(detached(cosh, w))), :acosh => :(inv(detached(sinh, w))), :atanh => :(inv(1 - z^2)),
    :sinpi => :(π * detached(cospi, z)), :cospi => :(-π * detached(sinpi, z)),
)
    @eval @known Base.$f(z::ComplexFloat) = sloped((z, w) -> $slope, $f, z)
end

@known function Base.:/(a::Complex{T}, b::Complex{T}) where {T<:Float}
    quotient = detached(/, a, b)
    return graft(quotient, inv(held(b)) * (a - quotient * b))
end

@known function Base._cpow(z::Union{T,Complex{T}}, p::Union{T,Complex{T}}) where {T<:Float}
    power = detached(Base._cpow, z, p)
    base, exponent = complex(held(z)), held(p)
    in_base = iszero(exponent) ? zero(power) : exponent * detached(Base._cpow, base, exponent - 1)
    in_exponent = iszero(base) ? zero(power) : power * log(base)
    return graft(power, in_base * z + in_exponent * p)
end

#### Ranges. Base rebuilds ends that are simple fractions from integers.

@inline graft(value::Base.TwicePrecision{T}, model::T) where {T} = Base.TwicePrecision(graft(value.hi, model), value.lo)

"`range`, whose elements have the derivatives of `start + (i - 1) * step`."
@inline function moving_range(range::R, start, step) where {R<:StepRangeLen}
    start, step = Float64(start), Float64(step)
    return R(graft(range.ref, start + (range.offset - 1) * step), graft(range.step, step), range.len, range.offset)
end

@known (::Colon)(start::T, step::T, stop::T) where {T<:Float} =
    moving_range(detached(:, start, step, stop), start, step)
@known Base.range_start_step_length(start::T, step::T, length::Integer) where {T<:Float} =
    moving_range(detached(Base.range_start_step_length, start, step, length), start, step)
@known Base.range_start_stop_length(start::T, stop::T, length::Integer) where {T<:Float} =
    moving_range(
        detached(Base.range_start_stop_length, start, stop, length), start, (stop - start) / max(length - 1, 1),
    )
@known function Base._convertSRL(::Type{StepRangeLen{T,R,S,L}}, range::AbstractRange{<:Float}) where {T,R,S,L}
    return moving_range(detached(Base._convertSRL, StepRangeLen{T,R,S,L}, range), first(range), step(range))
end

#### Containers

# Base sorts floats as unsigned integers, by radix. Comparing them gives the same order.
@known Base.Sort._sort!(v::AbstractVector, ::Base.Sort.IEEEFloatOptimization, order::Base.Ordering, kw) =
    Base.Sort._sort!(v, Base.Sort.ScratchQuickSort(), order, kw)
@known Base.Sort.UIntMappable(::Type{<:Float}, ::Base.Ordering) = nothing

# The runtime copies these elements in C.
@known function Base.unsafe_copyto!(target::MemoryRef{T}, source::MemoryRef{T}, n) where {T}
    isbitstype(T) && return original(unsafe_copyto!, target, source, n)
    n == 0 && return target
    @boundscheck memoryref(target, n), memoryref(source, n)
    backwards = target.mem === source.mem && Base.memoryrefoffset(target) > Base.memoryrefoffset(source)
    @inbounds for step in 1:Int(n)
        i = backwards ? Int(n) + 1 - step : step
        to, from = memoryref(target, i), memoryref(source, i)
        isassigned(from) ? (to[] = from[]) : Base._unsetindex!(to)
    end
    return target
end

# Base keeps its copies in an IdDict, which has no derivative.
@known function Base.deepcopy(x::T) where {T}
    has_floats(T) || return native(deepcopy, x)::T
    isbitstype(T) && return x
    native(is_tree, x)::Bool || native(throw, DifferentiationError(SHARED_PARTS))
    return with_floats(native(deepcopy, x)::T, floats(x))
end

const SHARED_PARTS = "`deepcopy` of a value that reaches one mutable object in two ways is not supported; copy \
    its parts yourself"

# Tasks cannot share a tape, so the shares of a threaded loop run one after another.
@known Threads.threading_run(share, ::Bool) = foreach(share, 1:Threads.threadpoolsize())

#### Text and output

for f in (:print, :println, :show, :display, :printstyled, :flush, :sleep)
    @eval @known Base.$f(args::Vararg{Any,N}) where {N} = (native($f, args...); nothing)
    @eval @known Core.kwcall(keywords::NamedTuple, ::typeof($f), args::Vararg{Any,N}) where {N} =
        (native(Core.kwcall, keywords, $f, args...); nothing)
end
for f in (:print_to_string, :repr, :sprint, :summary)
    @eval @known Base.$f(x, args::Vararg{Any,N}) where {N} = native(Base.$f, x, args...)::String
end
@known Base.string(x::Union{Number,Symbol,Char}) = native(string, x)::String
@known Base.write(io::IO, x::Union{String,Char}) = native(write, io, x)::Int
@known Printf.format(io::IO, format::Printf.Format, args::Vararg{Any,N}) where {N} =
    (native(Printf.format, io, format, args...); nothing)
@known Printf.format(format::Printf.Format, args::Vararg{Any,N}) where {N} =
    native(Printf.format, format, args...)::String

const Logging = Base.CoreLogging
@known Logging.default_group(file) = native(Logging.default_group, file)::Symbol
@known Base.fixup_stdlib_path(path::String) = native(Base.fixup_stdlib_path, path)::String
@known Logging.current_logger_for_env(args::Vararg{Any,3}) = native(Logging.current_logger_for_env, args...)
@known Logging.handle_message_nothrow(args::Vararg{Any,8}) = (native(Logging.handle_message_nothrow, args...); nothing)
@known Core.kwcall(keywords::NamedTuple, f::typeof(Logging.handle_message_nothrow), args::Vararg{Any,8}) =
    (native(Core.kwcall, keywords, f, args...); nothing)

"Whether the type is that of a function which the logging macros call."
is_logging(@nospecialize type) = type isa DataType && type <: Function && parentmodule(type) === Logging

@known ignore_derivatives(x::T) where {T} = isbitstype(T) ? map_floats(held, x) : native(identity, x)::T
