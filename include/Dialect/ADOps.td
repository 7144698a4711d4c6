// Every op of the dialect.

#ifndef AD_OPS_TD
#define AD_OPS_TD

include "Dialect/RequestOps.td"
include "Dialect/LinearOps.td"
include "Dialect/TapeOps.td"
include "Dialect/ControlOps.td"

#endif // AD_OPS_TD
