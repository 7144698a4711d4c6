# Checks derivatives in both modes against central differences.

using LinearAlgebra
using MLIRAD
using MLIRAD: floats, with_floats
using Test

"The central difference of `f` in `direction`, a list of floats for `args`."
function difference(f, args, direction, step)
    moved(sign) = f(with_floats(args, floats(args) .+ sign * step .* direction)...)
    return (moved(1) - moved(-1)) / 2step
end

"Compares the gradient, and if `forward` a tangent and the value too."
function agrees(f, args...; forward = false, step = 1e-6, tolerance = 1e-6)
    count = length(floats(args))
    expected = [difference(f, args, (1:count) .== i, step) for i in 1:count]
    near(got, want) = isapprox(got, want; rtol = tolerance, atol = tolerance) || (println("got $got, not $want"); false)
    near(floats(gradient(f, deepcopy(args)...)), expected) || return false
    forward || return true
    direction = cos.(1:count)
    tangent, value = autodiff(ForwardWithPrimal, f, map(Duplicated, deepcopy(args), with_floats(args, direction))...)
    return near(tangent, expected ⋅ direction) && near(value, f(deepcopy(args)...))
end

"The message of the `DifferentiationError` that `run` throws."
function refusal(run)
    try
        run()
    catch error
        error isa DifferentiationError && return error.message
        rethrow()
    end
    return "nothing was thrown"
end

const X = [0.7, -1.3, 2.1, 0.4]
const A = [1.9 0.3 -0.5; 0.2 2.4 0.7; -0.6 0.1 1.5]
