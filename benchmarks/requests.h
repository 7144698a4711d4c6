/* The part of Enzyme's interface that the kernels use. */
#ifndef BENCHMARKS_REQUESTS_H
#define BENCHMARKS_REQUESTS_H

extern int enzyme_const, enzyme_dup, enzyme_dupv, enzyme_width;
void __enzyme_autodiff(void *, ...);
void __enzyme_fwddiff(void *, ...);

#endif
