# The modes, the annotations and `autodiff`, as Enzyme.jl spells them.

abstract type Mode{WithPrimal} end
struct ForwardMode{WithPrimal} <: Mode{WithPrimal} end
struct ReverseMode{WithPrimal} <: Mode{WithPrimal} end

"Forward mode: tangents go in with the arguments, and come out with the result."
const Forward = ForwardMode{false}()
"[`Forward`](@ref), which also returns the function's value."
const ForwardWithPrimal = ForwardMode{true}()
"Reverse mode: the gradient of a real result, or of seeds in the shadows of what the function writes."
const Reverse = ReverseMode{false}()
"[`Reverse`](@ref), which also returns the function's value."
const ReverseWithPrimal = ReverseMode{true}()

abstract type Annotation{T} end

"""
    Const(x)

An argument without a derivative.
"""
struct Const{T} <: Annotation{T}
    val::T
end

"""
    Active(x)

An immutable argument whose adjoint reverse mode returns.
"""
struct Active{T} <: Annotation{T}
    val::T
end

Active(x::Union{Integer,Complex{<:Integer}}) = Active(float(x))

"""
    Duplicated(x, dx)

An argument with a shadow of the same type and shape. In forward mode `dx` is the tangent; reverse mode
adds the adjoint to it.
"""
struct Duplicated{T} <: Annotation{T}
    val::T
    dval::T
end

"""
    DuplicatedNoNeed(x, dx)

As [`Duplicated`](@ref), but what `x` holds afterwards is unspecified.
"""
struct DuplicatedNoNeed{T} <: Annotation{T}
    val::T
    dval::T
end

const Shadowed{T} = Union{Duplicated{T},DuplicatedNoNeed{T}}

box(x) = RefValue{Core.Typeof(x)}(x)
constant(x) = Operand(x, nothing)

operand(::Mode, x::Const) = constant(box(x.val))
operand(::ForwardMode, ::Active) =
    throw(ArgumentError("forward mode takes no Active argument; give its tangent with Duplicated(x, dx)"))

function operand(::ReverseMode, (; val)::Active)
    has_mutable_floats(typeof(val)) &&
        throw(ArgumentError("a $(typeof(val)) is mutable, so it cannot be Active; use Duplicated(x, dx)"))
    return with_shadow(val, make_zero(val))
end

function operand(mode::Mode, (; val, dval)::Shadowed)
    T = typeof(val)
    mode isa ReverseMode && has_floats(T) && !has_mutable_floats(T) &&
        throw(ArgumentError("reverse mode cannot add to the shadow of an immutable $T; use Active(x)"))
    # To generated code, a shadow that is its own primal means a constant.
    if has_mutable_floats(T) && (val === dval || val isa Array && !isempty(val) && val.ref === dval.ref)
        mode isa ReverseMode && throw(ArgumentError("a value cannot be its own shadow; use make_zero"))
        return with_shadow(val, deepcopy(dval))
    end
    return with_shadow(val, dval)
end

function with_shadow(x::T, shadow) where {T}
    T <: Union{BigFloat,Complex{BigFloat},AbstractArray{BigFloat}} &&
        throw(ArgumentError("BigFloat cannot be differentiated; use Float64, Float32 or Float16"))
    shadow isa T || mismatch("a $T has a $(typeof(shadow)) as its shadow")
    return has_floats(T) || T <: Ptr ? Operand(box(x), box(shadow)) : constant(box(x))
end

annotate(f::Annotation) = f
annotate(f) = Const(f)

result_type(inputs::Tuple) = CC.return_type(call_boxed, Tuple{map(input -> typeof(input.primal), inputs)...})
call_boxed(f::RefValue, args::Vararg{RefValue,N}) where {N} = f[](map(getindex, args)...)

value_sink(::Mode{false}, inputs) = Discard()
value_sink(::Mode{true}, inputs) = result_box(result_type(inputs))
result_box(::Type{T}) where {T} = RefValue{T === Union{} ? Any : T}()

"The operands of `entry`: where the value goes, where its derivative goes, the function, the arguments."
function operands(mode::ReverseMode, result::Type{<:Annotation}, inputs::Tuple)
    result <: Shadowed &&
        throw(ArgumentError("in reverse mode the result is Active or Const; return arrays through a Duplicated \
            argument"))
    seed = result <: Const ? constant(Discard()) : Operand(Scalar(0), Scalar(1))
    return (constant(value_sink(mode, inputs)), seed, inputs...)
end

function operands(mode::ForwardMode, result::Type{<:Annotation}, inputs::Tuple)
    result <: Active && throw(ArgumentError("in forward mode the result is Duplicated or Const, not Active"))
    result <: Const && return (constant(value_sink(mode, inputs)), constant(Discard()), inputs...)
    T = result_type(inputs)
    tangent = isbitstype(T) ? Operand(RefValue{T}(), RefValue{T}()) : Operand(Floats([]), Floats([]))
    return (constant(result_box(T)), tangent, inputs...)
end

operands(mode::Mode, f, result::Type{<:Annotation}, args::Annotation...) =
    operands(mode, result, map(each -> operand(mode, each), (annotate(f), args...)))

tangent_of(value, shadow::RefValue) = has_floats(typeof(value)) ? shadow[] : value isa Number ? zero(value) : nothing
tangent_of(value, shadow::Floats) =
    has_floats(typeof(value)) ? with_floats(value, shadow.list) : value isa Number ? zero(value) : nothing

before_growth(arg::Shadowed{Vector{T}}) where {T} =
    isbitstype(T) && has_floats(T) ? (arg.dval, contents(arg.dval)) : nothing
before_growth(::Annotation) = nothing

adjoint_of(arg::Active, input::Operand) = input.shadow === nothing ? arg.val : input.shadow[]
adjoint_of(::Annotation, ::Operand) = nothing

"""
    autodiff(mode, f, [result], args...)

Differentiates `f` at `args`, each of which is a [`Const`](@ref), [`Active`](@ref), [`Duplicated`](@ref)
or [`DuplicatedNoNeed`](@ref). `result` is one of those types; `f` may be annotated too.

| Mode | Returns |
|:--|:--|
| `Reverse` | `(adjoints,)`, with a member per argument: `nothing` unless it is `Active` |
| `ReverseWithPrimal` | `(adjoints, value)` |
| `Forward` | `(tangent,)`, or `()` for a `Const` result |
| `ForwardWithPrimal` | `(tangent, value)`, or `(value,)` for a `Const` result |

```julia
autodiff(Reverse, x -> x^2, Active, Active(10.0))      # ((20.0,),)
autodiff(Forward, x -> x^2, Duplicated(10.0, 1.0))     # (20.0,)
```
"""
function autodiff(
    mode::Mode{WithPrimal}, f::F, ::Type{R}, args::Vararg{Annotation,N},
) where {WithPrimal,F,R<:Annotation,N}
    all = operands(mode, f, R, args...)
    saved = map(arg -> mode isa ReverseMode ? before_growth(arg) : nothing, args)
    differentiate(Val(mode isa ReverseMode), all)
    foreach(carry_over!, saved)
    value = WithPrimal ? (all[1].primal[],) : ()
    mode isa ReverseMode && return (map(adjoint_of, args, all[4:end]), value...)
    return R <: Const ? value : (tangent_of(all[1].primal[], all[2].shadow), value...)
end

function autodiff(mode::Mode, f::F, args::Vararg{Annotation,N}) where {F,N}
    return autodiff(mode, f, guess_result(mode, f, args...), args...)
end

autodiff(::Mode, f, args...) =
    throw(ArgumentError("every argument of autodiff needs an annotation: Const, Active, Duplicated or \
        DuplicatedNoNeed"))

function guess_result(mode::Mode, f, args...)
    T = result_type(map(each -> constant(box(each.val)), (annotate(f), args...)))
    return T !== Union{} && !has_floats(T) ? Const : mode isa ReverseMode ? Active : Duplicated
end

"""
    MLIRAD.export_ir(mode, f, result, args...)

The LLVM IR that `autodiff` with these arguments gives to `ad-opt`, as a string.
"""
function export_ir(mode::Mode, f, result::Type{<:Annotation}, args::Annotation...)
    types = typeof(operands(mode, f, result, args...))
    @lock CACHE.lock begin
        in_own_world(update_rules!, CACHE, Base.tls_world_age())
        return (in_own_world(export_request, CACHE, mode isa ReverseMode, types)::Export).text
    end
end
