# Calls whose method is only chosen at run time. They work on constants; active data that reaches
# one raises an error that points at the unstable variable.

"A statement of optimised code, and the call that led to it."
mutable struct Site
    const instance::MethodInstance
    const debuginfo::Core.DebugInfo
    const index::Int
    const caller::Union{Site,Nothing}
end

"The calls, inlined or not, that lead to `site`, innermost first."
function frames(site::Site)
    own = reverse(Base.IRShow.buildLineInfoNode(site.debuginfo, site.instance, site.index))
    return site.caller === nothing ? own : [own; frames(site.caller)]
end

"Stands before the callee of a dynamic call, so that a failure knows its place."
mutable struct Dispatch
    const interp::Interpreter
    const site::Site
    "What inference knows of the callee and the arguments."
    const types::Vector{Any}
end

"Stands before the callee of a dynamic call that only makes text."
struct Unchecked end

(::Union{Dispatch,Unchecked})(@nospecialize(f), @nospecialize(args...)) = f(args...)

"Something that has no derivative. `reason` says what."
abstract type Refusal end

"Raises the refusal if `list` is active, by way of a dynamic call."
require_constant(list::Vector{Float64}, refusal::Refusal) =
    (Base.inferencebarrier(Returns(nothing))(list, refusal); nothing)

function is_library(frame)
    method = frame.method isa MethodInstance ? frame.method.def : frame.method
    method isa Method || return is_library_file(String(frame.file))
    return Base.moduleroot(method.module) in (Core, Base, MLIRAD) || is_library_file(String(method.file))
end

is_unstable(@nospecialize type) = !(type isa Core.Const) && !Base.isdispatchelem(CC.widenconst(type))

"`value` as the source might spell it, or `nothing`."
function spell(code::CodeInfo, @nospecialize(value))
    value isa GlobalRef && return string(value.name)
    value isa QuoteNode && return string(value.value)
    if value isa Core.SlotNumber
        name = string(code.slotnames[value.id])
        isempty(name) || return name
        # A temporary stands for what is first assigned to it.
        at = findfirst(each -> Meta.isexpr(each, :(=)) && each.args[1] === value, code.code)
        return at === nothing ? nothing : spell(code, code.code[at].args[2])
    end
    value isa Core.SSAValue && return spell(code, code.code[value.id])
    Meta.isexpr(value, :(=)) && return spell(code, value.args[2])
    Meta.isexpr(value, :call) || return value isa Number ? string(value) : nothing
    f, args... = (something(spell(code, each), "…") for each in value.args)
    args = collect(args)
    if f in ("getfield", "getproperty") && length(args) == 2
        return args[2] == "contents" ? args[1] : args[1] == "#self#" ? args[2] : join(args, '.')
    end
    return f == "getindex" && !isempty(args) ? "$(args[1])[$(join(args[2:end], ", "))]" : "$f($(join(args, ", ")))"
end

"The operands on the line of `frame` whose types inference could not settle."
function unstable_operands(interp::Interpreter, frame)
    found = String[]
    instance = frame.method
    instance isa MethodInstance || return found
    code = CC.typeinf_code(interp, instance, false)
    code isa CodeInfo || return found
    for (index, statement) in enumerate(code.code)
        call = Meta.isexpr(statement, :(=)) ? statement.args[2] : statement
        Meta.isexpr(call, :call) || continue
        any(at -> at.line == frame.line, Base.IRShow.buildLineInfoNode(code.debuginfo, instance, index)) || continue
        for operand in call.args
            operand isa Union{Core.SSAValue,Core.SlotNumber,GlobalRef} || continue
            type = type_of(code, instance, operand)
            name = is_unstable(type) ? spell(code, operand) : nothing
            name === nothing || push!(found, "`$name` (inferred as $(CC.widenconst(type)))")
        end
    end
    return unique!(found)
end

function describe_call(types::Vector{Any})
    callee = CC.singleton_type(types[1])
    name = callee === nothing ? "(::$(types[1]))" : string(callee)
    return name * "(" * join(("::$type" for type in types[2:end]), ", ") * ")"
end

throw_reached(::Unchecked, ::Ptr{UInt8}) = nothing

function throw_reached(call::Dispatch, ::Ptr{UInt8})
    stack = frames(call.site)
    own = something(findfirst(!is_library, stack), 1)
    place = isempty(stack) ? "" : "$(stack[own].file):$(stack[own].line): "
    call.types[end] <: Refusal && throw(DifferentiationError(place * reason(call.types[end].instance)))
    message = "$(place)active data reaches the call `$(describe_call(call.types))`, which is dispatched at run time"
    for frame in [stack[own:end]; reverse(stack[1:(own - 1)])]
        operands = unstable_operands(call.interp, frame)
        isempty(operands) && continue
        message *= "\nInference cannot tell the type of " * join(first(operands, 3), ", ") * ", at \
            $(frame.file):$(frame.line)."
        break
    end
    throw(DifferentiationError(message * """

    Give the value a concrete type: make a global `const`, annotate the variable or the field, do not \
    reassign a captured variable, or assert the type with `::T`. If the call needs no derivative, mark \
    it with MLIRAD.inactive."""))
end
