# Checks the programs of programs.jl, or those that the command line names.

include("check.jl")

function program(f, name, args...; options...)
    (isempty(ARGS) || name in ARGS) && @testset "$name" begin
        @test agrees(f, args...; options...)
    end
end

@testset "programs" include("programs.jl")
