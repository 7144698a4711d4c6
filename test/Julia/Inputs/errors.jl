# Exceptions of the function, and what is refused.

include("check.jl")

struct Custom <: Exception
    value::Float64
end

@noinline checked(x, i) = x[i] > 2 ? throw(Custom(x[i])) : log(x[i])
risky(x, i) = sum(x .^ 2) * checked(x, i)

function cleans_up(x, i, log)
    try
        return risky(x, i) + recursive(x[1], 2)
    finally
        push!(log, i)
    end
end

recursive(x, n) = n == 0 ? (x > 100 ? error("large") : x) : sin(recursive(x, n - 1)) * x

@testset "exceptions" begin
    @test_throws DomainError gradient(risky, X, 2)
    @test_throws Custom(2.1) gradient(risky, X, 3)
    @test_throws BoundsError(X, (5,)) gradient(risky, X, 5)
    @test_throws Custom(2.1) autodiff(Forward, risky, Duplicated(X, X), Const(3))
    @test agrees(risky, X, 1)

    log = Int[]
    @test_throws Custom(2.1) gradient(cleans_up, X, 3, log)
    @test_throws "large" gradient(cleans_up, [101.0, 1.0], 2, log)
    @test log == [3, 2]

    @test_throws StackOverflowError gradient(recursive, 0.5, -1)
    @test agrees(recursive, 0.5, 3)
    @test_throws MethodError gradient(risky, 1.0)
    @test_throws "always" gradient(x -> error("always"), 1.0)
    @test GC.enable(true)
end

factor = 2.0
const GLOBAL_LINE = @__LINE__() + 1
uses_global(x) = factor * x

function reassigns(x)
    total = 0.0
    foreach(each -> total += each, x)
    return total
end

function reads_exception(x)
    try
        throw(Custom(x))
    catch error
        return (error::Custom).value
    end
end

const WORKSPACE = zeros(4)

@testset "refusals" begin
    message = refusal(() -> gradient(uses_global, 1.0))
    @test contains(message, "errors.jl:$GLOBAL_LINE: active data reaches the call `*(::Any, ::Float64)`")
    @test contains(message, "`factor` (inferred as Any)")
    @test contains(refusal(() -> gradient(reassigns, X)), "`total`")
    @test contains(refusal(() -> gradient(x -> sum(Any[x, x]), 1.0)), r"^\S*errors.jl")
    @test gradient(x -> (factor * 3)::Float64 * x, 1.0) === (6.0,)

    message = refusal(() -> gradient(x -> eigvals(Symmetric(x))[1], A))
    @test contains(message, r"errors.jl.*`dsyevr_64_`, which is not Julia code")
    message = refusal(() -> gradient(x -> reinterpret(Float64, reinterpret(UInt64, x) >> 1), 1.0))
    @test contains(message, r"errors.jl.*mantissa")
    @test contains(refusal(() -> gradient(reads_exception, 1.0)), "caught exception")
    @test contains(refusal(() -> gradient(x -> sum(WORKSPACE .= x), X)), "Duplicated")
    @test contains(refusal(() -> gradient(x -> 2x, X)), "needs a real result")
end
