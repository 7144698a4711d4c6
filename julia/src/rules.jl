# Custom rules and inactive functions.
#
# A rule is ordinary Julia code that never sees a shadow. Differentiated code lists the floats of the
# arguments and builds the result from a list, and the one function that ad-opt has a rule for,
# `exchange`, passes such lists.

"""
    MLIRAD.inactive(::typeof(f), args...) = true

Define a method to say that calls of `f` with such arguments have derivative zero. Only its signature
counts; it is never called.
"""
function inactive end

"""
    MLIRAD.forward_rule(::typeof(f), tangents::Tuple, args...) = (value, tangent)

Define a method to replace the forward derivative of `f(args...)`. `tangents` has a member for each
argument: a value of its shape, or `nothing` if it has no floats.
"""
function forward_rule end

"""
    MLIRAD.reverse_rule(::typeof(f), args...) = (value, pullback)

Define a method to replace the reverse derivative of `f(args...)`. `pullback` takes the adjoint of the
value and returns a tuple with that of each argument, in which `nothing` stands for zero.
"""
function reverse_rule end

"""
    MLIRAD.ignore_derivatives(x)

`x`, with derivative zero.
"""
ignore_derivatives(x) = x

"The signatures of the calls that the methods of `declaration` speak of, without `skipped` arguments."
function declared_calls(declaration, skipped::Int, world::UInt)
    calls = Any[]
    for match in Base._methods_by_ftype(Tuple{typeof(declaration),Any,Vararg{Any}}, -1, world)::Vector
        signature = match.method.sig
        parameters = Base.unwrap_unionall(signature).parameters
        length(parameters) >= 2 + skipped && !Base.isvarargtype(parameters[2]) || continue
        call = Any[parameters[2], parameters[(3 + skipped):end]...]
        skipped > 0 && Base.isvarargtype(parameters[3]) && push!(call, parameters[3])
        push!(calls, Base.rewrap_unionall(Tuple{call...}, signature))
        push!(calls, Base.rewrap_unionall(Tuple{typeof(Core.kwcall),NamedTuple,call...}, signature))
    end
    return calls
end

Methods(world::UInt) = Methods(
    world,
    declared_calls(inactive, 0, world),
    [declared_calls(forward_rule, 1, world); declared_calls(reverse_rule, 0, world)],
)

#### In differentiated code

"One call of a function with a rule."
mutable struct RuleCall
    const f::Any
    const keywords::NamedTuple
    "Copies, so that a pullback is safe from later writes."
    const args::Tuple
    value::Any
    "The tangent of the value, or the pullback."
    derivative::Any

    RuleCall(f, keywords, args) = new(f, keywords, map_floats(identity, args))
end

const EVALUATE, DELIVER = 1, 2

@inline split_call(f, args...) = (f, (;), args)
@inline split_call(::typeof(Core.kwcall), keywords, f, args...) = (f, keywords, args)

function apply_rule(callee::F, operands::Vararg{Any,N}) where {F,N}
    f, keywords, args = split_call(callee, operands...)
    inputs = floats(args)
    fixed = (f, keywords)
    has_floats(typeof(fixed)) && require_constant(floats(fixed), FixedOperands())
    call = native(RuleCall, f, keywords, args)::RuleCall
    GC.@preserve call inputs begin
        address = Int(pointer_from_objref(call))
        exchange(address, EVALUATE, pointer(inputs), Ptr{Float64}(0))
        value = call.value::CC.return_type(original, Tuple{Core.Typeof(callee),map(Core.Typeof, operands)...})
        return narrow(value) do value
            outputs = floats(value)
            GC.@preserve outputs exchange(address, DELIVER, pointer(inputs), pointer(outputs))
            with_floats(value, outputs)
        end
    end
end

"A rule has no way to give the derivative in what its function captures, or in a keyword."
struct FixedOperands <: Refusal end
reason(::FixedOperands) = "a function with a custom rule captures active data, or is given some as a keyword; \
    pass it as a positional argument"

const List = Ptr{Float64}

@noinline exchange(call::Int, step::Int, inputs::List, outputs::List) =
    (native(run_primal, call, step, inputs, outputs); nothing)
@noinline exchange_forward(call::Int, ::Int, step::Int, ::Int, inputs::List, dinputs::List, ::List, doutputs::List) =
    (native(run_forward, call, step, inputs, dinputs, doutputs); nothing)
@noinline exchange_augment(call::Int, ::Int, step::Int, ::Int, inputs::List, ::List, ::List, ::List) =
    (native(run_augment, call, step, inputs); nothing)
@noinline exchange_reverse(call::Int, ::Int, step::Int, ::Int, ::List, dinputs::List, ::List, doutputs::List) =
    (native(run_reverse, call, step, dinputs, doutputs); nothing)

const RULE_SERVICES = (
    exchange = Tuple{typeof(exchange),Int,Int,List,List},
    forward = Tuple{typeof(exchange_forward),Int,Int,Int,Int,List,List,List,List},
    augment = Tuple{typeof(exchange_augment),Int,Int,Int,Int,List,List,List,List},
    reverse = Tuple{typeof(exchange_reverse),Int,Int,Int,Int,List,List,List,List},
)

const RULE_REGISTRATIONS = """
@__enzyme_register_derivative = internal global [2 x ptr] [ptr @mlirad.exchange, ptr @mlirad.forward]
@__enzyme_register_gradient = internal global [3 x ptr] [ptr @mlirad.exchange, ptr @mlirad.augment, ptr @mlirad.reverse]
"""

#### In plain Julia

rule_call(address::Int) = unsafe_pointer_to_objref(Ptr{Cvoid}(address))::RuleCall

rule_error(call::RuleCall, problem::String) = throw(DifferentiationError("the custom rule of `$(call.f)` $problem"))

"The floats of `like`, in the memory at `list`."
wrap_floats(list::List, like) = unsafe_wrap(Array, list, length(floats(like)))

function check_unchanged(call::RuleCall, inputs::List)
    isequal(floats(call.args), wrap_floats(inputs, call.args)) ||
        rule_error(call, "cannot be used, as the call changes an argument; give the rule to a function that \
            returns its result")
end

function call_rule(call::RuleCall, rule, inputs::List, leading...)
    applicable(rule, call.f, leading..., call.args...) ||
        rule_error(call, "is missing for this mode; define MLIRAD.$rule too, or use the other mode")
    result = rule(call.f, leading..., call.args...; call.keywords...)
    result isa NTuple{2,Any} || rule_error(call, "must return a pair: the value, then its tangent or pullback")
    check_unchanged(call, inputs)
    call.value, call.derivative = result
end

"Appends the floats of `derivative`, which must have the shape of `primal`, to `list`."
function append_derivative!(list::Vector{Float64}, call::RuleCall, primal, derivative)
    count = length(floats(primal))
    if derivative === nothing || count == 0
        append!(list, zeros(count))
    elseif primal isa Union{Tuple,NamedTuple,Array} && derivative isa Union{Tuple,NamedTuple,AbstractArray} &&
        length(primal) == length(derivative)
        foreach((part, each) -> append_derivative!(list, call, part, each), primal, derivative)
    elseif primal isa SubArray && derivative isa AbstractArray
        append_derivative!(list, call, copy(primal), derivative)
    elseif primal isa Real && derivative isa Real || primal isa Complex && derivative isa Number
        append!(list, floats(oftype(primal, derivative)))
    elseif derivative isa typeof(primal).name.wrapper && length(floats(derivative)) == count
        append!(list, floats(derivative))
    else
        rule_error(call, "gives $(summary(derivative)) as the derivative of $(summary(primal))")
    end
    return list
end

function run_primal(address::Int, step::Int, inputs::List, ::List)
    step == EVALUATE || return
    call = rule_call(address)
    call.value = call.f(call.args...; call.keywords...)
    check_unchanged(call, inputs)
end

function run_forward(address::Int, step::Int, inputs::List, dinputs::List, doutputs::List)
    call = rule_call(address)
    if step == EVALUATE
        tangents = with_floats(call.args, wrap_floats(dinputs, call.args))
        call_rule(call, forward_rule, inputs, map(each -> has_floats(typeof(each)) ? each : nothing, tangents))
    else
        copyto!(wrap_floats(doutputs, call.value), append_derivative!(Float64[], call, call.value, call.derivative))
    end
end

function run_augment(address::Int, step::Int, inputs::List)
    step == EVALUATE || return
    call = rule_call(address)
    keep(call)
    call_rule(call, reverse_rule, inputs)
end

function run_reverse(address::Int, step::Int, dinputs::List, doutputs::List)
    step == DELIVER || return
    call = rule_call(address)
    seeds = wrap_floats(doutputs, call.value)
    isempty(seeds) && return
    adjoints = call.derivative(with_floats(call.value, seeds))
    adjoints isa Tuple && length(adjoints) == length(call.args) ||
        rule_error(call, "has a pullback that must return a tuple of $(length(call.args)), one adjoint per argument")
    wrap_floats(dinputs, call.args) .+= append_derivative!(Float64[], call, call.args, adjoints)
    fill!(seeds, 0)
end
