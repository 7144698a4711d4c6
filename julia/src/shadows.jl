# Walks over Julia values: making shadows, checking the caller's, and listing floats.

"Types that never have a derivative, whatever their fields are."
const Opaque = Union{Integer,AbstractString,AbstractChar,Symbol,Type,Module,Task,IO,Core.TypeName,Core.SimpleVector}

function may_hold(leaf, @nospecialize(T), seen = Set{Any}())
    T <: Opaque && return false
    T isa Union && return may_hold(leaf, T.a, seen) || may_hold(leaf, T.b, seen)
    (leaf(T) || !isconcretetype(T)) && return true
    T in seen && return false
    push!(seen, T)
    return any(part -> may_hold(leaf, part, seen), T <: GenericMemory ? (eltype(T),) : fieldtypes(T))
end

leads_to_floats(@nospecialize T) = may_hold(part -> part <: IEEEFloat, T)

"Whether a value of the type may hold floats, or lead to some."
@generated has_floats(::Type{T}) where {T} = leads_to_floats(T)

"Whether it may lead to floats that can be changed in place."
@generated has_mutable_floats(::Type{T}) where {T} =
    may_hold(part -> ismutabletype(part) && leads_to_floats(part), T)

"The struct like `x` whose fields are `f` of those of `x`."
@generated map_fields(f::F, x::T) where {F,T} =
    Expr(:new, T, (:(f(getfield(x, $i))) for i in 1:fieldcount(T))...)

@generated function foreach_field(f::F, x::T, others::Vararg{Any,N}) where {F,T,N}
    visits = map(1:fieldcount(T)) do i
        :(isdefined(x, $i) && f(getfield(x, $i), $((:(getfield(others[$j], $i)) for j in 1:N)...)))
    end
    return Expr(:block, visits..., nothing)
end

#### Making shadows

"""
    make_zero(x)

A shadow for `x`: a copy in which every float is zero. Parts without floats are shared with `x`.
"""
make_zero(x::T) where {T} = zero_like(x, is_flat(T) ? nothing : IdDict{Any,Any}())

"Whether the type leads to at most one mutable object with floats."
is_flat(::Type{T}) where {T} = !has_mutable_floats(T)
is_flat(::Type{<:Union{Array{T},Memory{T}}}) where {T} = isbitstype(T)

zero_like(x::IEEEFloat, _) = zero(x)

function zero_like(x::T, seen) where {T}
    has_floats(T) || return x
    ismutable(x) || return map_fields(part -> zero_like(part, seen), x)
    seen !== nothing && haskey(seen, x) && return seen[x]::T
    return fill_zeros(x, seen)::T
end

remember(seen, x, shadow) = seen === nothing ? shadow : seen[x] = shadow

function fill_zeros(x::T, seen) where {T}
    shadow = remember(seen, x, ccall(:jl_new_struct_uninit, Any, (Any,), T))
    for i in 1:fieldcount(T)
        isdefined(x, i) || continue
        part = zero_like(getfield(x, i), seen)
        # Unlike setfield!, this also sets a const field.
        ccall(:jl_set_nth_field, Cvoid, (Any, Csize_t, Any), shadow, i - 1, part)
    end
    return shadow
end

function fill_zeros(x::Memory, seen)
    shadow = remember(seen, x, similar(x))
    for i in eachindex(x)
        isassigned(x, i) && @inbounds shadow[i] = zero_like(x[i], seen)
    end
    return shadow
end

# Arrays that share storage get shadows that do.
fill_zeros(x::Array, seen) = remember(seen, x, Base.wrap(Array, zero_like(x.ref, seen), size(x)))

function zero_like(x::MemoryRef{T}, seen) where {T}
    has_floats(T) || return x
    return same_place(x, zero_like(x.mem, seen))
end

"The reference into `memory` at the offset that `ref` has in its own."
function same_place(ref::MemoryRef, memory::Memory)
    offset = Base.memoryrefoffset(ref)
    return offset == 1 ? memoryref(memory) : Core.memoryrefnew(memoryref(memory), offset, false)
end

# The result is the caller's to change, so it cannot share the table of its primal.
function fill_zeros(x::Dict{K,V}, seen) where {K,V}
    shadow = remember(seen, x, copy(x))
    has_floats(K) && (shadow.keys = x.keys)
    shadow.vals = has_floats(V) ? zero_like(x.vals, seen) : shadow.vals
    return shadow
end

#### Checking the caller's shadows

"A walk over an argument and its shadow before a call."
struct Inspection
    "Keeps the shadows alive, as the call may unlink one that its tape still needs."
    pinned::Vector{Any}
    "Whether the call may give vectors new storage."
    resizes::Bool
    seen::Union{Nothing,IdDict{Any,Any}}
end

mismatch(what::String) = throw(ArgumentError("a shadow must have the shape of its primal, but $what; \
    MLIRAD.make_zero makes one that fits"))

function inspect(x::T, shadow, walk::Inspection) where {T}
    (has_floats(T) && !isbitstype(T)) || return
    shadow isa T || mismatch("a $T has a $(typeof(shadow)) as its shadow")
    if ismutable(x)
        x === shadow && return
        if walk.seen !== nothing
            get(walk.seen, x, nothing) === shadow && return
            walk.seen[x] = shadow
        end
        push!(walk.pinned, shadow)
    end
    inspect_parts(x, shadow, walk)
    return
end

inspect_fields(x, shadow, walk) = foreach_field((a, b) -> inspect(a, b, walk), x, shadow)
inspect_parts(x, shadow, walk) = inspect_fields(x, shadow, walk)

function inspect_parts(x::SubArray, shadow, walk)
    parentindices(x) == parentindices(shadow) || mismatch("two views have different indices")
    inspect(parent(x), parent(shadow), walk)
end

function inspect_parts(x::Dict, shadow, walk)
    same_key(i) = !Base.isslotfilled(x, i) || isequal(x.keys[i], shadow.keys[i])
    x.slots == shadow.slots && all(same_key, eachindex(x.slots)) ||
        mismatch("two dictionaries have different keys, or store them in a different order")
    inspect_fields(x, shadow, walk)
end

function inspect_parts(x::Union{Array{T},Memory{T}}, shadow, walk) where {T}
    size(x) == size(shadow) || mismatch("the sizes are $(size(x)) and $(size(shadow))")
    if x isa Array
        push!(walk.pinned, shadow.ref.mem)
        walk.resizes && match_capacity!(x, shadow, walk.pinned)
    end
    isbitstype(T) && return
    for i in eachindex(x)
        isassigned(x, i) || continue
        isassigned(shadow, i) || mismatch("element $i of a shadow is undefined")
        inspect(x[i], shadow[i], walk)
    end
end

"A shadow that has been moved to other storage for one call."
struct Moved{T,N}
    shadow::Array{T,N}
    home::Array{T,N}
    "Where its elements were when the call began."
    away::Array{T,N}
end

"A vector grows into the room that its primal has, so the shadow needs the same."
function match_capacity!(x::Array, shadow::Array, pinned::Vector{Any})
    length(x.ref.mem) == length(shadow.ref.mem) &&
        Base.memoryrefoffset(x.ref) == Base.memoryrefoffset(shadow.ref) && return
    home = Base.wrap(Array, shadow.ref, size(shadow))
    memory = make_zero(x.ref.mem)
    setfield!(shadow, :ref, same_place(x.ref, memory))
    copyto!(shadow, home)
    push!(pinned, memory, Moved(shadow, home, Base.wrap(Array, shadow.ref, size(shadow))))
    return
end

function move_back!((; shadow, home, away)::Moved)
    copyto!(home, away)
    if shadow.ref === away.ref && size(shadow) == size(home)
        setfield!(shadow, :ref, home.ref)
    elseif shadow.ref.mem === away.ref.mem && isbitstype(eltype(home))
        # The shadow has kept these derivatives, so they must not be carried over as well.
        copyto!(home, make_zero(home))
    end
    return
end

"The mutable objects with floats that `x` leads to."
function mutable_parts(x)
    seen = IdDict{Any,Any}()
    zero_like(x, seen)
    return keys(seen)
end

"Whether `x` reaches each of its mutable objects with floats in one way only."
function is_tree(@nospecialize(x), seen = IdSet{Any}())
    has_floats(typeof(x)) && !isbits(x) || return true
    if ismutable(x) && !(x isa Memory && isempty(x))
        x in seen && return false
        push!(seen, x)
    end
    x isa Memory && return isbitstype(eltype(x)) || all(i -> !isassigned(x, i) || is_tree(x[i], seen), eachindex(x))
    return all(i -> !isdefined(x, i) || is_tree(getfield(x, i), seen), 1:nfields(x))
end

"Whether a write to a float of one value may change the other."
function overlap(a::A, b::B) where {A,B}
    has_mutable_floats(A) && has_mutable_floats(B) || return false
    a isa Array && b isa Array && is_flat(A) && is_flat(B) && return a.ref.mem === b.ref.mem
    return any(in(mutable_parts(a)), mutable_parts(b))
end

#### Lists of floats. Differentiated code calls these too.

"`f(x)`, without dispatch at run time if `x` has one of the most usual types."
@inline narrow(f::F, x) where {F} =
    x isa Float64 ? f(x) : x isa Float32 ? f(x) : x isa Int ? f(x) : x isa Vector{Float64} ? f(x) : f(x)

@inline foreach_float(f::F, x::IEEEFloat) where {F} = (f(x); nothing)
@inline @generated function foreach_float(f, x::T) where {T}
    visits = (:(isdefined(x, $i) && foreach_float(f, getfield(x, $i))) for i in 1:fieldcount(T))
    return leads_to_floats(T) ? Expr(:block, visits..., nothing) : nothing
end
@inline function foreach_float(f::F, x::Union{Array{T},Memory{T},SubArray{T}}) where {F,T}
    has_floats(T) || return
    for i in eachindex(x)
        (isbitstype(T) || isassigned(x, i)) && foreach_float(f, @inbounds x[i])
    end
end

"The floats that `x` holds or leads to, in order."
function floats(x)
    count = Ref(0)
    foreach_float(_ -> count[] += 1, x)
    list = Vector{Float64}(undef, count[])
    count[] = 0
    foreach_float(value -> list[count[] += 1] = value, x)
    return list
end

@inline map_floats(f::F, x::IEEEFloat) where {F} = oftype(x, f(x))
@inline @generated map_floats(f, x::T) where {T} =
    leads_to_floats(T) ? Expr(:new, T, (:(map_floats(f, getfield(x, $i))) for i in 1:fieldcount(T))...) : :x
@inline map_floats(f::F, x::SubArray{T}) where {F,T} = has_floats(T) ? map_elements!(f, like_view(x), x) : x
@inline map_floats(f::F, x::Union{Array{T},Memory{T}}) where {F,T} =
    has_floats(T) ? map_elements!(f, similar(x), x) : x

like_view(x::SubArray) = typeof(x)(copy(parent(x)), x.indices, x.offset1, x.stride1)

@inline function map_elements!(f::F, result, x::AbstractArray{T}) where {F,T}
    for i in eachindex(x)
        (isbitstype(T) || isassigned(x, i)) && @inbounds result[i] = map_floats(f, x[i])
    end
    return result
end

"A value like `x` that holds the floats of `list`."
function with_floats(x, list::Vector{Float64})
    count = Ref(0)
    return map_floats(_ -> list[count[] += 1], x)
end
