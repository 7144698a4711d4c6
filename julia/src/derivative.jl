# Compiled derivatives: one per signature, until a function or a rule that it uses changes.

"An argument of the entry function: an object and its shadow, or `nothing` for a constant."
struct Operand{T,S<:Union{T,Nothing}}
    primal::T
    shadow::S
end

"Takes what differentiated code does not need to hand back."
mutable struct Discard end

deliver!(::Discard, _) = nothing
deliver!(sink::RefValue, value) = (sink[] = value; nothing)

"Takes a real result as a Float64, so that the seed need not know its type."
mutable struct Scalar
    value::Float64
end

deliver!(sink::Scalar, value) = narrow(value -> (sink.value = as_scalar(value); nothing), value)

# The sum shows the analysis that this is a float, and not just eight bytes that are copied.
as_scalar(value::Real) = Float64(value) + 0.0
as_scalar(value) = throw(DifferentiationError("reverse mode needs a real result, not $(typeof(value)); \
    reduce it to one, use `jacobian`, or write it to a Duplicated argument and mark the result Const"))

"Takes the floats of a result."
mutable struct Floats
    list::Vector{Float64}
end

deliver!(sink::Floats, value) = narrow(value -> (sink.list = floats(value); nothing), value)

"Takes one of them."
mutable struct Component
    const index::Int
    value::Float64
end

deliver!(sink::Component, value) = narrow(value -> (sink.value = floats(value)[sink.index]; nothing), value)

"The function that is differentiated. Julia passes each mutable object as one pointer."
function entry(primal, differentiated, f::RefValue, args::Vararg{RefValue,N}) where {N}
    value = f[](map(getindex, args)...)
    POSTPONED.value > 0 && native(raise_postponed)
    deliver!(differentiated, value)
    deliver!(primal, value)
    return nothing
end

struct Derivative
    "Where its code is, or why there is none."
    address::Union{Ptr{Cvoid},DifferentiationError}
    resizes::Bool
    "Julia ends its span of worlds when a callee is redefined."
    code::CodeInstance
    owner::CacheOwner
end

mutable struct Cache
    const lock::ReentrantLock
    const derivatives::IdDict{Any,Derivative}
    "What loaded code refers to. That is never unloaded, since a task may still be running it."
    const constants::Vector{Any}
    methods::Methods
    owner::CacheOwner
end

const CACHE = Cache(ReentrantLock(), IdDict(), [], Methods(UInt(0), [], []), CacheOwner(0))

"The world in which the package was loaded. Our compiler runs there, safe from invalidation."
const OWN_WORLD = Ref(typemax(UInt))

function update_rules!(cache::Cache, world::UInt)
    methods = Methods(world)
    if methods.inactive != cache.methods.inactive || methods.ruled != cache.methods.ruled
        cache.owner = CacheOwner(cache.owner.generation + 1)
    end
    cache.methods = methods
    return
end

function make_request(reverse::Bool, @nospecialize(operands::Type))
    types = fieldtypes(operands)
    signature = Tuple{typeof(entry),(fieldtype(type, :primal) for type in types)...}
    return Request(signature, reverse, Bool[fieldtype(type, :shadow) !== Nothing for type in types])
end

function export_request(cache::Cache, reverse::Bool, @nospecialize(operands::Type))
    return export_request(Interpreter(cache.owner, cache.methods), make_request(reverse, operands))
end

function compile!(cache::Cache, reverse::Bool, @nospecialize(operands::Type))
    exported = export_request(cache, reverse, operands)
    push!(cache.constants, exported.constants)
    address = try
        load(exported)
    catch error
        error isa DifferentiationError ? error : rethrow()
    end
    return Derivative(address, exported.resizes, exported.root, cache.owner)
end

in_own_world(f, @nospecialize(args...)) = Base.invoke_in_world(OWN_WORLD[], f, args...)

"`key` is the type of a tuple: `Val(reverse)`, and the tuple of operands."
@noinline function find_derivative(@nospecialize(key::Type))
    world = Base.tls_world_age()
    @lock CACHE.lock begin
        world == CACHE.methods.world || in_own_world(update_rules!, CACHE, world)
        known = get(CACHE.derivatives, key, nothing)
        if known !== nothing && known.owner === CACHE.owner && known.code.min_world <= world <= known.code.max_world
            return known
        end
        reverse = fieldtype(key, 1) === Val{true}
        return CACHE.derivatives[key] = in_own_world(compile!, CACHE, reverse, fieldtype(key, 2))::Derivative
    end
end

function inspect((; primal, shadow)::Operand, pins::Vector{Any}, resizes::Bool)
    primal isa RefValue && shadow !== nothing && isassigned(primal) || return
    seen = is_flat(eltype(primal)) ? nothing : IdDict{Any,Any}()
    return inspect(primal[], shadow[], Inspection(pins, resizes, seen))
end

objects() = ()
objects((; primal, shadow)::Operand, rest...) =
    shadow === nothing ? (primal, objects(rest...)...) : (primal, shadow, objects(rest...)...)

@noinline function unpin!(pins::Vector{Any}, count::Int)
    for i in (count + 1):length(pins)
        pins[i] isa Moved && move_back!(pins[i])
        pins[i] isa Postponed && Threads.atomic_sub!(POSTPONED, 1)
    end
    resize!(pins, count)
    return
end

"Runs the derivative of `entry` on `operands`."
function differentiate(reverse::Val, operands::Tuple)
    derivative = find_derivative(Tuple{typeof(reverse),typeof(operands)})
    address = derivative.address
    address isa DifferentiationError && throw(address)
    pins = pinned()
    count = length(pins)
    try
        foreach(operand -> inspect(operand, pins, derivative.resizes), operands)
        ccall(address, Cvoid, (Any,), objects(operands...))
    finally
        unpin!(pins, count)
    end
    return
end
