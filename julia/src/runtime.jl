# What generated code asks of Julia while it runs.

"""
    DifferentiationError

A function cannot be differentiated. The message says where, why, and what to do about it.
"""
struct DifferentiationError <: Exception
    message::String
end

Base.showerror(io::IO, error::DifferentiationError) = print(io, "DifferentiationError: ", error.message)

"The `pthread` key under which each thread keeps tape storage. All derivatives share it."
const TAPE_CACHE_KEY = Ref{Int32}(-1)

"The objects that only a tape refers to, for all the derivatives that this task is running."
pinned() = get!(Vector{Any}, task_local_storage(), :MLIRAD_pinned)::Vector{Any}

keep(@nospecialize object) = (push!(pinned(), object); nothing)

"Keeps `object` alive until the derivative returns."
@noinline pin(@nospecialize object) = (Base.inferencebarrier(keep)(object); nothing)

"A check in generated code has failed."
@noinline fail(message::Ptr{UInt8}) = (native(throw_failure, message); nothing)

function throw_failure(message::Ptr{UInt8})
    failure = DifferentiationError(explain(unsafe_string(message)))
    contains(failure.message, "an exception was thrown through") || throw(failure)
    # The tape is spoilt. But a `finally` throws again, and that is the exception for the caller.
    keep(Postponed(failure))
    Threads.atomic_add!(POSTPONED, 1)
    return
end

"An error that is raised if the function returns after all."
struct Postponed
    failure::DifferentiationError
end

"How many there are, in all tasks."
const POSTPONED = Threads.Atomic{Int}(0)

raise_postponed() = foreach(each -> each isa Postponed && throw(each.failure), pinned())

"Active data is about to reach `callee`, which has no derivative. `message` says where."
@noinline reached(@nospecialize(callee), message::Ptr{UInt8}) =
    (Base.inferencebarrier(throw_reached)(callee, message); nothing)

throw_reached(@nospecialize(_), message::Ptr{UInt8}) = throw_failure(message)

const ADVICE = (
    "pass that memory as dup (enzyme_dup) with a shadow, or use stop-gradient (an inactive function)" =>
        "pass that memory as Duplicated, or use MLIRAD.ignore_derivatives",
    "it is const, or unknown code or, in split mode, a global leads to it" =>
        "it is Const, a global, or the result of an inactive or dynamic call",
)

"Whether the file is part of Base, of a standard library or of this package."
is_library_file(path::AbstractString) =
    startswith(path, @__DIR__) || contains(path, "/share/julia/") ||
    (endswith(path, ".jl") && isfile(joinpath(Sys.BINDIR, Base.DATAROOTDIR, "julia", "base", path)) && !isabspath(path))

"The first error or warning of ad-opt in Julia's terms, placed at the innermost line that the user wrote."
function explain(message::String)
    headline, place, notes = nothing, "", String[]
    for line in eachsplit(chomp(message), '\n')
        parts = match(r"^(?:(.*?):(\d+)(?::\d+)?: )?(?:(error|warning|note): )?(.*)$", line)::RegexMatch
        file, number, kind, text = parts.captures
        own = file !== nothing && !is_library_file(file)
        if headline === nothing
            headline, place = text, own ? "$file:$number: " : ""
        elseif kind != "note"
            kind === nothing ? push!(notes, line) : break
        elseif own && isempty(place) && text == "reached from here"
            place = "$file:$number: "
        elseif own
            push!(notes, "$file:$number: note: $text")
        end
    end
    return join([place * replace(headline, ADVICE...); unique(notes)], '\n')
end
