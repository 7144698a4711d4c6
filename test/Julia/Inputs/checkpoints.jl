# Loops that are reversed from a few snapshots.

include("check.jl")

function swapping(x)
    u, next = copy(x), similar(x)
    for _ in 1:200
        MLIRAD.checkpoint(1024)
        for i in eachindex(u)
            next[i] = u[i] + 0.01 * sin(u[mod1(i + 1, end)] - u[i]) * x[1]
        end
        u, next = next, u
    end
    return sum(abs2, u)
end

function until_small(x)
    u = copy(x)
    while sum(abs2, u) > 0.5
        MLIRAD.checkpoint(1024)
        u .= 0.99 .* u .- 0.001 .* sin.(u)
    end
    return sum(u)
end

@testset "checkpoints" begin
    @test agrees(swapping, X; forward = true)
    @test agrees(until_small, X)
end
