# Fits a sum of two decays to noisy readings, by Gauss-Newton steps with a generated Jacobian.
#
#   MLIR_AD_PREFIX=build julia --project=julia examples/fit_decay.jl

using LinearAlgebra
using MLIRAD

model(p, t) = p[1] * exp(-p[2] * t) + p[3] * exp(-p[4] * t)
residuals(p, times, readings) = [model(p, t) for t in times] .- readings
loss(p, times, readings) = sum(abs2, residuals(p, times, readings))

function fit(p, times, readings)
    for _ in 1:20
        J, _, _ = jacobian(residuals, p, Const(times), Const(readings))
        p -= J \ residuals(p, times, readings)
    end
    return p
end

times = collect(0:0.1:5)
readings = [model([3.0, 2.0, 1.0, 0.3], t) + 1e-4 * sin(40t) for t in times]
fitted = fit([2.5, 1.5, 1.5, 0.5], times, readings)
slope, _, _ = gradient(loss, fitted, Const(times), Const(readings))

println("fitted: ", round.(fitted; digits = 2))
println("at a minimum: ", norm(slope) < 1e-10)
