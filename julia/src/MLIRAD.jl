"""
Derivatives of Julia functions, by mlir-ad: see [`gradient`](@ref), [`jacobian`](@ref) and
[`autodiff`](@ref).
"""
module MLIRAD

include("version.jl")
check_version(VERSION)

import Base.Compiler as CC
import Base.Libc.Libdl
import LinearAlgebra
import Printf
using Base: IEEEFloat, RefValue
using Base.Experimental: @consistent_overlay
using Core: CodeInfo, CodeInstance, MethodInstance

export autodiff, gradient, jacobian, make_zero
export Forward, ForwardWithPrimal, Reverse, ReverseWithPrimal
export Active, Const, Duplicated, DuplicatedNoNeed
export DifferentiationError
public checkpoint

include("interpreter.jl")
include("markers.jl")
include("runtime.jl")
include("dispatch.jl")
include("shadows.jl")
include("snapshot.jl")
include("rules.jl")
include("known.jl")
include("linear_algebra.jl")
include("export.jl")
include("toolchain.jl")
include("derivative.jl")
include("autodiff.jl")
include("gradient.jl")

# These helpers nest without being recursive. Inference would take that for growth, and widen types.
const NESTING = (original, like, frozen, detached, sloped, narrow, apply_rule, foreach_float, map_floats, map_elements!)
for method in (INACTIVE, RULED, Iterators.flatmap(methods, NESTING)...)
    method.recursion_relation = (@nospecialize(_...)) -> true
end

include("precompile.jl")

function __init__()
    widen_stand_ins!()
    OWN_WORLD[] = Base.get_world_counter()
    return
end

end
