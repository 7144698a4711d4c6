# Ordinary Julia of many kinds. `program` checks one function at one point.

using Printf
using Random
using Statistics

struct Point{T}
    x::T
    y::T
end

mutable struct Node
    value::Float64
    next::Union{Node,Nothing}
end

struct Layer{F}
    weights::Matrix{Float64}
    bias::Vector{Float64}
    activation::F
end
(layer::Layer)(x) = layer.activation.(layer.weights * x .+ layer.bias)

mutable struct Mixed
    count::Int32
    small::Float32
    large::Float64
    name::String
end

#### Arrays

program("grow", X; forward = true) do x
    v = copy(x)
    append!(v, x .^ 2)
    pushfirst!(v, x[2] * x[3])
    insert!(v, 3, sin(x[1]))
    deleteat!(v, 2)
    resize!(v, 7)
    return popfirst!(v) * sum(v .* (1:6))
end

program("grow_argument", copy(X); forward = true) do x
    for i in 1:40
        push!(x, x[i] * cos(x[end]))
    end
    return sum(x)
end

program("concatenate", X, 0.3) do x, s
    M = [1 s; x[1] 2]
    return sum(abs2, vcat(x, s, x[1:2])) + sum(hcat(x, 2x) * M) + sum([x; x .* s] .^ 2) + sum([M M; M 2M] .^ 2)
end

program("reorder", A) do A
    B = permutedims(A) .* reshape(vec(A), 3, 3)
    return sum(reverse(B; dims = 1) .* A) + sum(circshift(A[:, 1], 1) .* A[2, :]) + sum(repeat(A[1, :], 2) .^ 3)
end

program("reduce", A; forward = true) do A
    return sum(prod(A; dims = 1)) + sum(maximum(A; dims = 2) .^ 2) + sum(cumsum(vec(A)) .^ 2) + prod(extrema(A)) +
           mapreduce(sin, *, A) + findmax(A)[1] + sum(diff(A; dims = 1) .^ 2)
end

program("select", X) do x
    y = copy(x)
    y[y .< 0] .= x[1]^2
    return sum(x[x .> 0] .^ 2) + sum(filter(>(0.5), y)) + sum(x[[1, 1, 3]] .* y[2:4]) + sum(ifelse.(x .> 0, x, x .^ 2))
end

program("nested_arrays", [[0.3, 1.2], [0.5, -0.4, 2.0]]; forward = true) do rows
    built = Vector{Float64}[]
    for row in rows, k in 1:6
        push!(built, row .^ k)
    end
    rows[1], rows[2] = built[3], rows[1]
    return sum(sum, copy(built)) + sum(reduce(vcat, rows) .^ 2)
end

program("slices", A) do A
    return sum(norm, eachcol(A)) + sum(map(row -> row[1] * row[2], eachrow(A))) + sum(stack(c .^ 2 for c in eachcol(A)))
end

program("iterators", X) do x
    return sum(a * b for (a, b) in zip(x, Iterators.drop(x, 1))) + sum(a * b^2 for a in x, b in x) +
           foldl((a, b) -> a * sin(b), x) + sum(accumulate(*, x)) + sum(collect(Iterators.flatten((x, x .^ 2))))
end

program("copies", X, [Point(0.2, 0.4), Point(1.0, -2.0)]) do x, points
    y = fill(x[1], 4)
    copyto!(y, 2, x, 1, 2)
    return sum(y .* x) + sum(p -> p.x * p.y, reverse(points)) + sum(abs2, reinterpret(Float64, points))
end

program("deep_copy", [[0.3, 1.2], [0.5]]) do rows
    other = deepcopy(rows)
    other[1][1] *= rows[2][1]
    return sum(sum, other) * rows[1][1]
end

program("view_argument", view(copy(A), 1:2, 2:3)) do V
    return sum(V .* V')
end

#### Ranges, tuples, structs and closures

program("ranges", 0.5, 2.0; forward = true) do a, b
    return sum(abs2, range(a, b; length = 7)) + sum(sin, range(a; step = b, length = 4)) + sum(LinRange(a, b, 5) .^ 2) +
           sum(a .* (1:4) .+ b) + sum(collect(a:0.4:b) .^ 2) + sum((0:0.25:1) * a)
end

program("tuples", (0.3, 1.1f0, [0.5, 0.6]), (; a = 0.7, b = (1.0, 2.0)); step = 1e-3, tolerance = 1e-3) do t, named
    total = 0.0
    for member in (t[1], 2, named.a)
        total += member^2
    end
    return total * t[2] + sum(map(*, named.b, ntuple(i -> t[3][i], 2))) + merge(named, (; a = t[1])).a
end

program("linked_list", X; forward = true) do x
    head = nothing
    for value in x
        head = Node(value^2, head)
    end
    total = 1.0
    while head !== nothing
        total = total * head.value + 1
        head = head.next
    end
    return total
end

program("network", (Layer(A, X[1:3], tanh), Layer(A[1:2, :], X[1:2], identity)), X[2:4]; forward = true) do layers, x
    return log(sum(exp, foldl((h, layer) -> layer(h), layers; init = x)))
end

program("relink", Node(0.5, Node(1.5, nothing))) do node
    node.next = Node(node.value * node.next.value, nothing)
    node.value *= 3
    return node.value * node.next.value
end

program("mixed_fields", Mixed(3, 1.5f0, 0.25, "m"); step = 1e-3, tolerance = 1e-3) do m
    m.count += 1
    m.large *= m.small
    return m.large^2 * m.count * length(m.name)
end

program("closures", X) do x
    total = Ref(0.0)
    scale(k) = t -> k * t
    foreach(each -> total[] += (sin ∘ scale(x[1]))(each), x)
    keywords(a; b = 2, rest...) = a * b * rest[:c]
    return keywords(total[]; b = x[2], c = x[3])
end

program("unions", X; forward = true) do x
    v = Union{Missing,Float64}[each > 0 ? each^2 : missing for each in x]
    w = Union{Int,Float64}[1, x[1], 2]
    push!(w, x[2] * x[3])
    found = findfirst(<(0), x)
    return sum(skipmissing(v)) + sum(abs2, w) + (found === nothing ? 0 : x[found]^3)
end

program("union_result", 1.5; forward = true) do x
    return x > 0 ? x^2 : 0
end

#### Numbers

program("complex", 0.8 - 0.45im, [1.0 + 0.0im, 0.3 + 2.0im]; forward = true) do z, v
    w = sum(exp.(v) .* log(z)) + z^v[2] + sin(v[1]) / z + cis(real(z)) + sqrt(v[1]) + tanh(z) + 2 / z + z^2.5
    return abs2(w) + angle(w) + real(v' * v) + norm(v)
end

program("results_by_pointer", [1.0 + 0.0im, 0.3 + 2.0im]) do v
    return sum(z -> real(exp(z)), v)
end

program("float32", Float32.(X), 0.5f0; step = 1e-2, tolerance = 1e-2, forward = true) do x, s
    return sum(tanh.(x .* s)) + exp(s) + x[1]^s + norm(x) + dot(x, x) + sum(sort(x) .* (1:4)) + sum(range(s, 2s; length = 3))
end

program("math", 0.6, 1.7; forward = true) do x, y
    fraction, power = frexp(y)
    return sum(f -> f(x), (sind, cosd, tand, sinpi, cospi, tanpi, sinc, cosc, acos, asinh, atanh, exp2, exp10, log10, sec, acot, deg2rad)) +
           acosh(y) + mod(y, x) + rem(y, x) + mod2pi(9y) + ldexp(x, 3) + fraction * power + significand(5y) + log(y, x) +
           hypot(x, y, 2.0) + clamp(x, 0, y) + copysign(x, -y) + fma(x, y, x) + max(x, y) * min(x, y) + modf(y)[1] +
           y^-3 + x^(1 // 3) + nextfloat(x) + eps(x) + round(y; digits = 2) * 0 + fourthroot(y) + 2^x + @fastmath(exp(x) * sin(y) / x^y)
end

program("statistics", X) do x
    rng = Xoshiro(1)
    return mean(x .* rand(rng, 4)) + std(x) + median(x) * randn(rng)
end

#### Dictionaries, sets and sorting

program("dictionaries", Dict(:a => 0.5, :b => 1.5), X; forward = true) do given, x
    groups = Dict{String,Vector{Float64}}()
    for (i, value) in enumerate(x)
        push!(get!(() -> Float64[], groups, "group $(i % 2)"), value * given[:a])
    end
    merged = merge(given, Dict(:c => x[1]))
    delete!(merged, :a)
    return sum(prod(members) for (_, members) in groups) + prod(values(merged))
end

program("sets", X) do x
    return sum(abs2, Set(x)) + sum(unique(x) .^ 3)
end

program("sorting", [sin(1.7i) for i in 1:50]) do x
    pairs = sort(collect(zip(x, 1:50)))
    return sum(sort(x; by = abs, rev = true) .* (1:50)) + sum(x[sortperm(x)] .^ 2 .* (1:50)) + partialsort(x, 7)^2 + pairs[3][1]
end

#### Linear algebra

program("products", A, X[1:3], 1.0; forward = true) do A, x, s
    B = [A A; A 2A]
    return sum(B * B') + sum(A' * A) + sum(x * x') + dot(x, A, x) + sum(s * A * x) + tr(B * B) + norm(B) + norm(B, 1) +
           sum(mul!(copy(x), A, x, s, s - 1)) + sum(axpy!(s, x, copy(x)) .^ 2)
end

program("structured", A, X[1:3]) do A, x
    return sum(Symmetric(A) * x .* x) + sum(UpperTriangular(A) * A) + sum(Diagonal(x) * A * x) + sum((A + 2I) * x) +
           sum(kron(x, x) .^ 2) + sum(cross(x, A[:, 1])) + sum(normalize(x))
end

program("solve", [2.0 0 0; 0.5 1 0; 0 3 1], X[1:3]) do A, x
    return sum(A \ x) + det(A) + sum(inv(A) .^ 2) + logdet(A) + sum(LowerTriangular(A) \ x)
end

program("cholesky", A, X[1:3]) do A, x
    F = cholesky(Symmetric(A * A' + I))
    return dot(x, F \ x) + logdet(F)
end

program("complex_matrices", A .+ A' .* im) do Z
    B = [Z Z; Z 2Z]
    return abs(sum(B * B)) + real(sum(B' * B[:, 1]))
end

#### Control flow and output

program("try", X; forward = true) do x
    total = 0.0
    for value in x
        total += try
            value < 2 || throw(ArgumentError("too large"))
            log(value)
        catch
            value^2
        finally
            total *= 2
        end
    end
    return total
end

program("output", X) do x
    redirect = IOBuffer()
    println(redirect, "x = ", x, " and $(x[1]) $(round(x[2]; digits = 1))")
    show(redirect, x)
    @printf(redirect, "%.3f %s", x[1], @sprintf("%e", x[2]))
    @debug "sum" x total = sum(x)
    @assert length(x) == 4 "wrong length: $x"
    return sum(abs2, x)
end

program("threads", X) do x
    y = similar(x)
    Threads.@threads for i in eachindex(x)
        y[i] = x[i]^i
    end
    return sum(y)
end
