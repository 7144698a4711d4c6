# The collector runs during derivatives, and repeating them does not grow memory.

include("check.jl")

"The resident memory of the process, in MiB."
resident() = parse(Int, split(read("/proc/self/statm", String))[2]) / 256

function allocating(x)
    v = sin.(x) .* x
    for i in 1:20
        push!(v, v[i]^2)
    end
    x[1] > 100 && error("too large")
    return sum(v .* v)
end

function repeat_gradients(count)
    x = collect(range(0, 1; length = 500))
    for i in 1:count
        gradient(allocating, x)
        i % 10 == 0 && @test_throws ErrorException gradient(allocating, x .+ 200)
        i % 100 == 0 && GC.gc(false)
    end
    GC.gc()
    return resident()
end

"Collects, then overwrites what has been freed."
@noinline function churn()
    GC.gc(false)
    return sum(length, [fill(NaN, n) for n in 1:40 for _ in 1:20])
end

mutable struct State
    history::Vector{Vector{Float64}}
    current::Vector{Float64}
end

function collects(state, steps)
    for _ in 1:steps
        old = state.current
        state.current = cos.(old)
        Base.inferencebarrier(churn)()
        pair = (old .* state.current, Ref(old[1]))
        Base.inferencebarrier(churn)()
        push!(state.history, pair[1] .* pair[2][])
    end
    return sum(sum, state.history)
end

"Allocates 8 kB per step, none of which lasts."
function long_loop(s, steps)
    total = 0.0
    for i in 1:steps
        total += sum(fill(s * i, 1000))
    end
    return total
end

@testset "memory" begin
    repeat_gradients(100)
    first_hundred = repeat_gradients(100)
    @test repeat_gradients(10_000) < first_hundred + 4

    for mode in (Forward, Reverse)
        state, shadow = State([], [0.3, 0.9]), State([], [0.0, 0.0])
        autodiff(mode, collects, Duplicated(state, shadow), Const(6))
        GC.gc()
        @test length.(shadow.history) == fill(2, 6)
    end
    @test agrees(x -> collects(State([], x), 4), [0.3, 0.9]; forward = true)

    steps = 200_000
    autodiff(Forward, long_loop, Duplicated(1.0, 1.0), Const(1))
    scaled(x) = x * long_loop(1.0, 200_000)
    gradient(scaled, 1.0)
    @test autodiff(Forward, long_loop, Duplicated(1.0, 1.0), Const(steps))[1] ≈ 500.0 * steps * (steps + 1)
    @test Sys.maxrss() / 2^20 < 1200
    @test GC.enable(true)
end
