# Reverse mode leaves an adjoint where its value was when the call began. If the function relinks
# its argument, as `push!` may, the shadow follows and leads elsewhere. A snapshot finds the way back.

"The mutable objects of `shadow`, each with what it holds now."
function snapshot(shadow::T) where {T}
    is_flat(T) && return shadow isa Array ? ((shadow, contents(shadow)),) : ()
    return Tuple{Any,Any}[(part, contents(part)) for part in mutable_parts(shadow)]
end

contents(x::Array) = (x.ref, size(x))
contents(x::Memory{T}) where {T} = isbitstype(T) ? nothing : copy(x)
contents(x) = Pair{Int,Any}[i => getfield(x, i) for i in 1:nfields(x) if isdefined(x, i) && !isconst(typeof(x), i)]

"Gives each object the links and sizes that it had, and keeps its floats."
restore!(saved) = foreach(((part, old),) -> restore!(part, old), saved)

function restore!(x::Array, (ref, size))
    setfield!(x, :ref, ref)
    setfield!(x, :size, size)
end

function restore!(x::Memory{T}, old) where {T}
    old === nothing && return
    for i in eachindex(old)
        isassigned(old, i) && (x[i] = isassigned(x, i) ? with_old_links(T, old[i], x[i]) : old[i])
    end
end

function restore!(x, old)
    for (i, value) in old
        restored = with_old_links(fieldtype(typeof(x), i), value, getfield(x, i))
        ccall(:jl_set_nth_field, Cvoid, (Any, Csize_t, Any), x, i - 1, restored)
    end
end

"The floats that a field of type `declared` holds in place are those of `new`; all else is `old`."
function with_old_links(@nospecialize(declared), @nospecialize(old), @nospecialize(new))
    T = typeof(old)
    Base.allocatedinline(declared) && new isa T && has_floats(T) || return old
    old isa IEEEFloat && return new
    old isa MemoryRef && return old
    parts = Any[with_old_links(fieldtype(T, i), getfield(old, i), getfield(new, i)) for i in 1:nfields(old)]
    return ccall(:jl_new_structv, Any, (Any, Ptr{Any}, UInt32), T, parts, length(parts))
end

"For a vector that has moved to new storage, adds the adjoints in the old to its first elements."
function carry_over!((shadow, (ref, size))::Tuple)
    shadow.ref.mem === ref.mem && return
    old = Base.wrap(Array, ref, size)
    count = min(length(old), length(shadow))
    shadow[1:count] = with_floats(old[1:count], floats(old[1:count]) + floats(shadow[1:count]))
    return
end
carry_over!(::Nothing) = nothing
