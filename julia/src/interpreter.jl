# Type inference with our own methods in place of some of Julia's.

"The methods of known.jl, which differentiated code calls in place of Base's."
Base.Experimental.@MethodTable KNOWN

# Inference is told that these are the methods of any function that is inactive or has a rule, so
# `f` is that function. A real method for every `f` would invalidate all of Julia's compiled code.
struct InactiveCallee end
struct RuledCallee end
Base.Experimental.@MethodTable STAND_INS
Base.Experimental.@overlay STAND_INS @inline (f::InactiveCallee)(args...) = frozen(f, args...)
Base.Experimental.@overlay STAND_INS @inline (f::RuledCallee)(args...) = apply_rule(f, args...)

stand_in(callee::Type) = only(Base._methods_by_ftype(Tuple{callee}, STAND_INS, -1, Base.get_world_counter())).method
const INACTIVE = stand_in(InactiveCallee)
const RULED = stand_in(RuledCallee)

"Inlining checks a call against the signature. This must wait until the methods are loaded."
widen_stand_ins!() = INACTIVE.sig = RULED.sig = Tuple{Any,Vararg{Any}}

"Owns our entries in Julia's cache of inferred code. A change of rules starts a new generation."
struct CacheOwner
    generation::Int
end

struct Methods <: CC.MethodTableView
    world::UInt
    "The signatures of the calls that are inactive, and of those that have a rule."
    inactive::Vector{Any}
    ruled::Vector{Any}
end

CC.isoverlayed(::Methods) = true

function CC.findall(@nospecialize(signature::Type), table::Methods; limit::Int = -1)
    own = CC.findall(signature, CC.OverlayMethodTable(table.world, KNOWN); limit)
    (own === nothing || isempty(own.matches)) && return own
    for (declared, method) in ((table.inactive, INACTIVE), (table.ruled, RULED))
        if any(each -> signature <: each, declared)
            match = Core.MethodMatch(signature, Core.svec(), method, true)
            return CC.MethodLookupResult(Any[match], own.valid_worlds, false)
        elseif any(each -> typeintersect(signature, each) !== Union{}, declared)
            # Only the run can tell whether the declaration applies.
            return nothing
        end
    end
    return own
end

# `invoke` finds Julia's own method, which is how ours call the one that they replace.
CC.findsup(@nospecialize(signature::Type), table::Methods) =
    CC.findsup(signature, CC.InternalMethodTable(table.world))

mutable struct Interpreter <: CC.AbstractInterpreter
    const owner::CacheOwner
    const methods::CC.CachedMethodTable{Methods}
    const local_results::Vector{CC.InferenceResult}
    const sources::IdDict{CodeInstance,CodeInfo}
end

Interpreter(owner::CacheOwner, methods::Methods) =
    Interpreter(owner, CC.CachedMethodTable(methods), [], IdDict())

CC.InferenceParams(::Interpreter) = CC.InferenceParams()
# Julia would compile some callees for wider types than it knows, and dispatch inside them.
CC.OptimizationParams(::Interpreter) = CC.OptimizationParams(; compilesig_invokes = false)
CC.get_inference_world(interp::Interpreter) = interp.methods.table.world
CC.get_inference_cache(interp::Interpreter) = interp.local_results
CC.cache_owner(interp::Interpreter) = interp.owner
CC.method_table(interp::Interpreter) = interp.methods
CC.codegen_cache(interp::Interpreter) = interp.sources
CC.may_discard_trees(::Interpreter) = false
# Constant propagation finds as much, and this would be a second copy of the compiler to precompile.
CC.semi_concrete_eval_call(::Interpreter, ::MethodInstance, ::CC.MethodCallResult, ::CC.ArgInfo, ::CC.AbsIntState) =
    nothing

"The inferred code of `instance`, or `nothing` if Julia cannot infer it."
infer(interp::Interpreter, instance::MethodInstance) =
    CC.typeinf_ext(interp, instance, CC.SOURCE_MODE_GET_SOURCE)::Union{CodeInstance,Nothing}

function infer(interp::Interpreter, @nospecialize(signature::Type))
    match = Base._which(signature; world = CC.get_inference_world(interp))
    return infer(interp, CC.specialize_method(match))::CodeInstance
end

"A copy of the optimised statements of `code`, or `nothing` if it has none."
function source(interp::Interpreter, code::CodeInstance)
    instance = CC.get_ci_mi(code)
    CC.use_const_api(code) && return CC.codeinfo_for_const(interp, instance, code.rettype_const)
    found = get(interp.sources, code, code.inferred)
    found isa String && return Base._uncompressed_ir(code, found)
    return found isa CodeInfo ? copy(found) : nothing
end
