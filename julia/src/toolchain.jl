# Running ad-opt and Julia's linker on exported IR, and loading the result.

function find_ad_opt()
    prefix = get(ENV, "MLIR_AD_PREFIX", "")
    path = Sys.which(isempty(prefix) ? "ad-opt" : abspath(prefix, "bin", "ad-opt"))
    path === nothing || return path
    place = isempty(prefix) ? "ad-opt is not on PATH" : "MLIR_AD_PREFIX is $prefix, which has no bin/ad-opt"
    return error("$place; set MLIR_AD_PREFIX to the build or install folder of mlir-ad")
end

"Runs a tool, and returns whether it succeeded and what it printed."
function run_tool(command::Cmd, folder::String)
    log = joinpath(folder, "log")
    process = open(io -> run(ignorestatus(command), devnull, io, io), log, "w")
    return success(process), read(log, String)
end

function compile_object(text::String, folder::String)
    input, object = joinpath(folder, "request.ll"), joinpath(folder, "derivative.o")
    write(input, text)
    ok, messages = run_tool(`$(find_ad_opt()) $input --ad-pipeline --emit-object -o $object`, folder)
    ok || throw(DifferentiationError(isempty(messages) ? "ad-opt has failed" : explain(messages)))
    isempty(messages) || @warn explain(messages) _module = nothing _file = nothing
    return object
end

const RUNTIME_LIBRARIES = ["libjulia", "libjulia-internal", "libm.so.6", "libmvec.so.1", "libgcc_s.so.1"]

function library_path(name::Union{Symbol,String})
    handle = Libdl.dlopen(name; throw_error = false)
    return handle === nothing ? nothing : Libdl.dlpath(handle)
end

function link(object::String, libraries::Set{String}, folder::String)
    # The loader tells libraries apart by path, and a removed folder's name may come again.
    library = joinpath(folder, "derivative-$(time_ns()).so")
    needed = [filter(!isnothing, library_path.(RUNTIME_LIBRARIES)); collect(libraries)]
    ok, messages = run_tool(`$(Base.Linking.ld()) -shared --eh-frame-hdr -o $library $object $needed`, folder)
    ok || throw(DifferentiationError("the derivative cannot be linked:\n$messages"))
    return library
end

"Compiles and loads the derivative, and returns its address."
function load(exported::Export)
    handle = mktempdir(; prefix = "mlirad_") do folder
        library = link(compile_object(exported.text, folder), exported.libraries, folder)
        # With lazy binding, a missing symbol would end the process at its first use.
        Libdl.dlopen(library, Libdl.RTLD_NOW | Libdl.RTLD_LOCAL)
    end
    table = Ptr{Ptr{Ptr{Cvoid}}}(Libdl.dlsym(handle, "mlirad.constants"))
    for (i, object) in enumerate(exported.constants)
        unsafe_store!(unsafe_load(table, i), ccall(:jl_value_ptr, Ptr{Cvoid}, (Any,), object))
    end
    return Libdl.dlsym(handle, "mlirad.derivative")
end
