# The Julia port of oscillator.c, and the cost of compiling and of calling a derivative.
#
#   MLIR_AD_PREFIX=build julia --project=julia benchmarks/oscillator.jl

using MLIRAD

function objective(x, n)
    q, v, stiffness, drag, h = x[1], x[2], 1 + x[3], 0.001 * (1 + x[4]), 1e-4
    t = 0.0
    while t < n * h
        v -= h * (stiffness * q + q * q * q + drag * v)
        q += h * v
        t += h
    end
    return q * q + v * v
end

softmax_loss(x) = log(sum(exp.(x))) - x[1]

"The least time of one call, over batches of `count`."
best(run, count) = minimum(@elapsed(foreach(_ -> Base.donotdelete(run()), 1:count)) for _ in 1:20) / count

function main(x = [0.3, -0.2, 0.1, 0.4], n = 500_000)
    # Through invokelatest, so that Julia's compilation of each call is timed too.
    println("first gradient:     ", round(@elapsed(invokelatest(gradient, objective, x, n)); digits = 2), " s")
    println("second function:    ", round(@elapsed(invokelatest(gradient, softmax_loss, x)); digits = 2), " s")
    println("repeated call:      ", round(Int, 1e9 * best(() -> gradient(objective, x, 0), 10_000)), " ns")
    ratio = best(() -> gradient(objective, x, n), 1) / best(() -> objective(x, n), 1)
    println("gradient/objective: ", round(ratio; digits = 2))
end

invokelatest(main)
