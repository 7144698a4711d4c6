# Custom rules and inactive functions. The rules are wrong on purpose, so that their use shows.

include("check.jl")

clipped(x) = x^2
noise(x) = 10x
uses(x) = clipped(x) + noise(x)
@test gradient(uses, 3.0) === (16.0,)

MLIRAD.reverse_rule(::typeof(clipped), x) = clipped(x), dy -> (dy,)
@test gradient(uses, 3.0) === (11.0,)
@test contains(refusal(() -> autodiff(Forward, uses, Duplicated(3.0, 1.0))), "define MLIRAD.forward_rule")

MLIRAD.forward_rule(::typeof(clipped), (dx,), x) = clipped(x), 2dx
MLIRAD.inactive(::typeof(noise), args...) = true
@test gradient(uses, 3.0) === (1.0,)
@test autodiff(ForwardWithPrimal, uses, Duplicated(3.0, 1.0)) === (2.0, 39.0)

top_vector(A, power::Int) = eigen(Symmetric(A)).vectors[:, end] .^ power
function MLIRAD.reverse_rule(::typeof(top_vector), A, power)
    return top_vector(A, power), dy -> (GC.gc(); (dy * A[1, :]', nothing))
end
function overwrites_later(A)
    B = 2A
    total = sum(top_vector(B, 2))
    B .= 0
    return total
end
@test gradient(overwrites_later, A)[1] ≈ 4 * ones(3) * A[1, :]'

refill!(v, x) = (v[1] = x; nothing)
MLIRAD.inactive(::typeof(refill!), v, x) = true
@test gradient(x -> (v = 2x; refill!(v, x[2]); sum(v)), [1.0, 2.0]) == ([0, 2],)

@test gradient(x -> x[1] * sum(MLIRAD.ignore_derivatives(x)) * MLIRAD.ignore_derivatives(x[2]), [1.0, 2.0]) == ([6, 0],)

double!(v) = (v .*= 2; sum(v))
MLIRAD.reverse_rule(::typeof(double!), v) = double!(v), dy -> (v,)
@test contains(refusal(() -> gradient(double!, [1.0])), "changes an argument")

short(v) = v[1]
MLIRAD.reverse_rule(::typeof(short), v) = v[1], dy -> length(v) == 2 ? ([dy],) : error("in the pullback")
@test contains(refusal(() -> gradient(short, [1.0, 2.0])), "as the derivative of 2-element")
@test_throws "in the pullback" gradient(short, [1.0])
