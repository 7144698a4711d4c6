# From a method and a request to LLVM IR that ad-opt accepts.

"What ad-opt is asked for: the derivative of `entry`, whose arguments are all mutable objects."
struct Request
    entry::Type
    reverse::Bool
    "Whether each argument comes with a shadow."
    duplicated::Vector{Bool}
end

"The IR of a request, and what loading its compiled code takes."
mutable struct Export
    const interp::Interpreter
    "Inferred code and its statements, in turn, as `jl_emit_native` takes them."
    const sources::Vector{Any}
    const inferred::IdDict{MethodInstance,Union{CodeInstance,Nothing}}
    const seen::IdSet{CodeInstance}
    "The objects that the code refers to, in the order of its table."
    const constants::Vector{Any}
    "The libraries of its `ccall`s."
    const libraries::Set{String}
    "Whether it may give a vector new storage."
    resizes::Bool
    root::CodeInstance
    text::String

    Export(interp::Interpreter) = new(interp, [], IdDict(), IdSet{CodeInstance}(), [], Set{String}(), false)
end

"The functions of ours that generated code calls, by the names that the import knows."
const SERVICES = (
    fail = Tuple{typeof(fail),Ptr{UInt8}},
    reached = Tuple{typeof(reached),Any,Ptr{UInt8}},
    pin = Tuple{typeof(pin),Any},
)

#### Gathering the code

function is_marker(code::CodeInstance, @nospecialize(marker))
    signature = Base.unwrap_unionall(CC.get_ci_mi(code).specTypes)::DataType
    return signature.parameters[1] === typeof(marker)
end

"`caller` is the first call that leads to `code`."
function add_code!(out::Export, code::CodeInstance, caller::Union{Site,Nothing} = nothing)
    code in out.seen && return code
    push!(out.seen, code)
    statements = source(out.interp, code)
    statements === nothing && return code
    push!(out.sources, code, statements)
    instance = CC.get_ci_mi(code)
    for (index, statement) in enumerate(statements.code)
        site = Site(instance, statements.debuginfo, index, caller)
        if statement isa Core.PiNode
            statements.code[index] = visit_narrowing!(out, statements, site, statement)
        elseif !(statement isa Expr)
            continue
        elseif statement.head === :invoke
            visit_invoke!(out, statement, site)
        elseif statement.head === :foreigncall
            add_library!(out, statements, instance, statement.args[1])
        elseif statement.head === :call && !is_marker(code, native)
            statements.code[index] = visit_call!(out, statements, site)
        end
    end
    return code
end

function visit_invoke!(out::Export, statement::Expr, site::Site)
    callee = statement.args[1]
    instance = callee isa CodeInstance ? CC.get_ci_mi(callee) : callee::MethodInstance
    code = get!(() -> infer(out.interp, instance), out.inferred, instance)
    code === nothing && return
    statement.args[1] = code
    # Julia's own code will do for what is not differentiated.
    code.rettype === Union{} || is_bookkeeping(code) || add_code!(out, code, site)
    return
end

"Whether `code` is Julia's own and only handles text, or seeds a generator. There is much of both."
function is_bookkeeping(code::CodeInstance)
    instance = CC.get_ci_mi(code)
    instance.specTypes isa DataType && !leads_to_floats(code.rettype) || return false
    types = map(Base.unwrapva, collect(instance.specTypes.parameters))
    library = nameof(Base.moduleroot(instance.def.module))
    library in (:Random, :SHA) && return !any(leads_to_floats, types)
    is_text(type) = type <: Union{AbstractString,Regex,IO}
    return library === :Base && any(is_text, types) &&
           all(type -> is_text(type) || !ismutabletype(type) && !leads_to_floats(type), types)
end

type_of(statements::CodeInfo, instance::MethodInstance, @nospecialize(value)) =
    CC.argextype(value, statements, CC.sptypes_from_meth_instance(instance))

"""
A small union keeps an integer in the bytes that may also hold an active float. The analysis cannot follow
the tag, so the integer is taken out by a call.
"""
function visit_narrowing!(out::Export, statements::CodeInfo, site::Site, node::Core.PiNode)
    wide, narrow = CC.widenconst(type_of(statements, site.instance, node.val)), CC.widenconst(node.typ)
    isprimitivetype(narrow) && !leads_to_floats(narrow) && leads_to_floats(wide) || return node
    rule = Val(:__ad_julia_native)
    code = infer(out.interp, Tuple{typeof(like),typeof(rule),typeof(identity),narrow})
    return Expr(:invoke, add_code!(out, code, site), like, rule, identity, node.val)
end

"The statement to emit for the call at `site`, which Julia has not resolved to a method."
function visit_call!(out::Export, statements::CodeInfo, site::Site)
    call = statements.code[site.index]::Expr
    known = Any[type_of(statements, site.instance, each) for each in call.args]
    types = Any[CC.widenconst(each) for each in known]
    f = CC.singleton_type(known[1])
    function static(callee, count::Int)
        code = infer(out.interp, Tuple{typeof(callee),types[2:(count + 1)]...})
        return Expr(:invoke, add_code!(out, code, site), callee, call.args[2:(count + 1)]...)
    end
    if f === Core.memorynew && length(known) == 3 && known[2] isa Core.Const && known[3] isa Core.Const
        types[2] = Type{known[2].val}
        return static(new_memory, 2)
    elseif f === getfield && length(known) >= 3 && !(known[3] isa Core.Const) && is_mixed(types[2])
        types[3] in (Int, Symbol) && return static(select_field, 2)
    elseif f === setfield!
        out.resizes |= length(known) > 3 && known[3] == Core.Const(:ref)
    elseif f === native || (f === invokelatest && any(is_logging, types))
        return Expr(:call, QuoteNode(Unchecked()), call.args...)
    elseif !(f isa Core.Builtin)
        return Expr(:call, QuoteNode(Dispatch(out.interp, site, types)), call.args...)
    end
    return call
end

"Whether Julia would leave it to its runtime to pick a field of the type."
is_mixed(@nospecialize type) =
    isconcretetype(type) && fieldcount(type) > 0 &&
        (ismutabletype(type) || !(type <: Tuple) || !allequal(fieldtypes(type)))

function add_library!(out::Export, statements::CodeInfo, instance::MethodInstance, @nospecialize(target))
    if Meta.isexpr(target, :call, 3)
        library = type_of(statements, instance, target.args[3])
        library = library isa Core.Const ? library.val : nothing
    else
        pair = target isa Expr ? nothing : type_of(statements, instance, target)
        library = pair isa Core.Const && pair.val isa NTuple{2,Any} ? pair.val[2] : nothing
    end
    path = library isa Union{Symbol,String} ? library_path(library) : nothing
    path === nothing || push!(out.libraries, path)
    return
end

#### Emitting it

const Value = Ptr{Cvoid}

llvm(name::Symbol) = Libdl.dlsym(Libdl.dlopen(Base.libllvm_path()), name)

function rename!(value::Value, name::String)
    ccall(llvm(:LLVMSetValueName2), Cvoid, (Value, Cstring, Csize_t), value, name, sizeof(name))
    return "@" * name
end

add_attribute!(f::Value, key::String, value::String = "") =
    ccall(llvm(:LLVMAddTargetDependentFunctionAttr), Cvoid, (Value, Cstring, Cstring), f, key, value)

function emit(sources::Vector{Any})
    parameters = Base.CodegenParams(;
        track_allocations = false,
        code_coverage = false,
        prefer_specsig = true,
        gnu_pubnames = false,
        debug_info_kind = Cint(2),
        debug_info_level = Cint(1),
        safepoint_on_entry = false,
        gcstack_arg = false,
        force_emit_all = true,
    )
    return @ccall jl_emit_native(
        sources::Any, C_NULL::Ptr{Cvoid}, parameters::Ref{Base.CodegenParams}, 0::Cint
    )::Ptr{Cvoid}
end

"The function that takes the arguments of `code` unboxed."
function function_of(emitted::Ptr{Cvoid}, code::CodeInstance)
    boxed, unboxed = Ref{Int32}(0), Ref{Int32}(0)
    @ccall jl_get_function_id(emitted::Ptr{Cvoid}, code::Any, boxed::Ref{Int32}, unboxed::Ref{Int32})::Cvoid
    unboxed[] > 0 || throw(DifferentiationError("Julia could not compile $(CC.get_ci_mi(code))"))
    return @ccall jl_get_llvm_function(emitted::Ptr{Cvoid}, (unboxed[] - 1)::UInt32)::Value
end

function describe_markers!(out::Export, emitted::Ptr{Cvoid})
    for code in out.sources[1:2:end]
        code = code::CodeInstance
        if is_marker(code, like)
            name = CC.get_ci_mi(code).specTypes.parameters[2].parameters[1]::Symbol
            add_attribute!(function_of(emitted, code), "enzyme_math", String(name))
        elseif is_marker(code, frozen)
            add_attribute!(function_of(emitted, code), "enzyme_inactive")
        elseif is_marker(code, graft)
            add_attribute!(function_of(emitted, code), "enzyme_math", "__ad_julia_graft")
        elseif is_marker(code, native)
            add_attribute!(function_of(emitted, code), "enzyme_math", "__ad_julia_native")
        end
    end
end

"Whether no float can be reached from `object`, now or after a write."
is_inert(@nospecialize object) =
    object isa Union{Type,Symbol,String,Module,Integer,Char,MethodInstance,Dispatch} ||
    Base.issingletontype(typeof(object)) || (object isa GenericMemory && isempty(object))

"The tables of the globals that are to hold Julia objects: those that are inert, and the rest."
function constant_tables!(out::Export, emitted::Ptr{Cvoid})
    count = Ref{Csize_t}(0)
    @ccall jl_get_llvm_gvs(emitted::Ptr{Cvoid}, count::Ref{Csize_t}, C_NULL::Ptr{Cvoid})::Cvoid
    addresses, globals = Vector{Ptr{Cvoid}}(undef, count[]), Vector{Value}(undef, count[])
    @ccall jl_get_llvm_gvs(emitted::Ptr{Cvoid}, count::Ref{Csize_t}, addresses::Ptr{Cvoid})::Cvoid
    @ccall jl_get_llvm_gvs_globals(emitted::Ptr{Cvoid}, count::Ref{Csize_t}, globals::Ptr{Cvoid})::Cvoid
    all, inert = ["ptr @mlirad.tape_cache"], String[]
    push!(out.constants, TAPE_CACHE_KEY)
    for (address, variable) in zip(addresses, globals)
        object = unsafe_pointer_to_objref(address)
        push!(out.constants, object)
        push!(all, "ptr " * rename!(variable, "mlirad.constant.$(length(all))"))
        is_inert(object) && push!(inert, all[end])
    end
    table(entries) = "[$(length(entries)) x ptr] [$(join(entries, ", "))]"
    return """
    @mlirad.tape_cache = internal global ptr null
    @mlirad.constants = constant $(table(all))
    @mlirad.inert = internal constant $(table(inert))
    """
end

"A function that takes a tuple of the arguments, each followed by its shadow if it has one."
function request_text(request::Request)
    loads, operands = String[], ["ptr @mlirad.entry"]
    for duplicated in request.duplicated
        push!(operands, duplicated ? "ptr @enzyme_dup" : "ptr @enzyme_const")
        for _ in 0:duplicated
            i = length(loads)
            push!(loads, "  %at$i = getelementptr ptr, ptr %tuple, i64 $i\n  %arg$i = load ptr, ptr %at$i\n")
            push!(operands, "ptr %arg$i")
        end
    end
    entry_point = request.reverse ? "__enzyme_autodiff" : "__enzyme_fwddiff"
    return """
    @enzyme_dup = external global i32
    @enzyme_const = external global i32
    declare void @$entry_point(ptr, ...)

    define void @mlirad.derivative(ptr %tuple) {
    $(join(loads))  call void (ptr, ...) @$entry_point($(join(operands, ", ")))
      ret void
    }
    """
end

function module_text(member::Value)
    owner = ccall(llvm(:LLVMGetGlobalParent), Value, (Value,), member)
    bytes = ccall(llvm(:LLVMPrintModuleToString), Ptr{UInt8}, (Value,), owner)
    text = unsafe_string(bytes)
    ccall(llvm(:LLVMDisposeMessage), Cvoid, (Ptr{UInt8},), bytes)
    return text
end

function export_request(interp::Interpreter, request::Request)
    out = Export(interp)
    out.root = add_code!(out, infer(interp, request.entry))
    has_rules = any(code -> is_marker(code, exchange), out.seen)
    named = Pair{Symbol,CodeInstance}[:entry => out.root]
    for (name, signature) in pairs(has_rules ? merge(SERVICES, RULE_SERVICES) : SERVICES)
        push!(named, name => add_code!(out, infer(interp, signature)))
    end

    emitted = emit(out.sources)
    describe_markers!(out, emitted)
    for (name, code) in named
        rename!(function_of(emitted, code), "mlirad.$name")
    end
    tables = constant_tables!(out, emitted)
    rules = has_rules ? RULE_REGISTRATIONS : ""
    out.text = join((module_text(function_of(emitted, out.root)), tables, rules, request_text(request)), '\n')
    return out
end
