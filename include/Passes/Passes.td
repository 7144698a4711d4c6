// The stages of differentiation. Only `ad-differentiate` is public.

#ifndef AD_PASSES_TD
#define AD_PASSES_TD

include "mlir/Pass/PassBase.td"

class AD_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::ad::ADDialect",
                           "::mlir::cf::ControlFlowDialect"];
}

defvar tapeEverything =
    Option<"tapeEverything", "tape-everything", "bool", "false",
           "Store every value that the derivative needs; recompute nothing">;

def DifferentiatePass : AD_Pass<"ad-differentiate"> {
  let summary = "Replace every request with code in upstream dialects";
  let description = [{
    Runs the stages below on the innermost requests until none is left, then
    lowers what remains of the `ad` dialect.
  }];
  let options = [tapeEverything,
    Option<"threads", "threads", "std::string", [{"any"}],
           "Where parallel loops will run: any, one or openmp">,
    Option<"check", "check", "bool", "false",
           "Compare each request with finite differences when it runs">];
}

def SpecializePass : AD_Pass<"ad-specialize"> {
  let summary = "Internal: give each innermost request its own structured code";
  let description = [{
    Copies the functions that the request reaches, once per call site within a
    budget, so that the analysis tells call sites apart. The copies are lifted to
    `scf`, and their indirect calls become a choice among direct ones.
  }];
}

def AnalyzePass : AD_Pass<"ad-analyze"> {
  let summary = "Internal: report what is active, and why";
  let description = [{
    Emits a remark for each active value and each value with a shadow in the code
    of the specialized requests. The IR is not changed.
  }];
}

def LinearizePass : AD_Pass<"ad-linearize"> {
  let summary = "Internal: apply each op's forward rule";
  let description = [{
    Builds the forward derivative of each specialized request. Ops on tangents are
    marked `ad.linear`. This completes a joined `ad.forward`.
  }];
}

def SplitPass : AD_Pass<"ad-split"> {
  let summary = "Internal: separate the primal sweep from the linear part";
  let description = [{
    The two functions meet only in the slots of a tape.
  }];
}

def TransposePass : AD_Pass<"ad-transpose"> {
  let summary = "Internal: run the linear part backwards";
}

def PlanTapePass : AD_Pass<"ad-plan-tape"> {
  let summary = "Internal: choose what to store, recompute and reload";
  let description = [{
    Picks a minimum cut between the primal values and the slots that are read,
    lays the stored values out in tape storage, and replaces the request with
    calls of its sweeps.
  }];
  let options = [tapeEverything];
}

#endif // AD_PASSES_TD
