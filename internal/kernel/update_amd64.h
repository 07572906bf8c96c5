// What the AVX2 and AVX-512 loops share.

// AX is the byte offset into every vector, and CX is where it stops.
#define W        (DI)(AX*1)
#define GRADIENT (SI)(AX*1)
#define FIRST    (R8)(AX*1)
#define SECOND   (R9)(AX*1)
#define PSI      (R10)(AX*1)
#define TRACE    (R11)(AX*1)
#define TARGET   (R12)(AX*1)

// AHEAD is how many bytes ahead to prefetch. The processor's own prefetcher stops at each page.
#define AHEAD 2048

// The bits of float32 constants.
#define NO_SIGN_BITS       0x7FFFFFFF
#define TINY_STATE_BITS    0x09800000
#define TINY_GRADIENT_BITS 0x24800000
