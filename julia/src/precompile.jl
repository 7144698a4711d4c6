# Runs Julia's compiler with our interpreter once, so that its code is cached with the package.

function sample(x::Vector{Float64}, n::Int, anything::RefValue{Any})
    y = sort(exp.(x) .* x[1:n])
    push!(y, get(Dict(1 => x[1]), n, 0.0))
    try
        println(anything[] + 1)
    finally
        y[1] = sum([x[1]:1.0:x[2];])
    end
    return sum(each -> each^n, y) + abs(sqrt(complex(x[1], 1.0)))
end

if Base.generating_output()
    let cache = Cache(ReentrantLock(), IdDict(), [], Methods(Base.get_world_counter()), CacheOwner(-1))
        all = operands(Reverse, sample, Active, Duplicated([1.0], [0.0]), Const(1), Const(Ref{Any}(1)))
        export_request(cache, true, typeof(all))
        precompile(compile!, (Cache, Bool, Type))
        precompile(update_rules!, (Cache, UInt))
        precompile(find_derivative, (Type,))
        precompile(unpin!, (Vector{Any}, Int))
    end
end
