# The package uses internals of Julia's compiler and runtime, which change with each minor version.

function check_version(version::VersionNumber)
    if (version.major, version.minor) != (1, 12)
        error("MLIRAD supports Julia 1.12 only, and this is Julia $version")
    end
    Sys.islinux() && Sys.WORD_SIZE == 64 || error("MLIRAD supports 64-bit Linux only, not $(Sys.MACHINE)")
    return nothing
end
