// NEON instructions that Go's assembler lacks. Operands are register numbers in Arm's order, with
// the destination first: FSUB4S(0, 1, 2) is V0 = V1 - V2.

#define NEON2(code, d, n) WORD $((code) | ((n)<<5) | (d))
#define NEON3(code, d, n, m) WORD $((code) | ((m)<<16) | ((n)<<5) | (d))

#define FADD4S(d, n, m) NEON3(0x4E20D400, d, n, m)
#define FSUB4S(d, n, m) NEON3(0x4EA0D400, d, n, m)
#define FMUL4S(d, n, m) NEON3(0x6E20DC00, d, n, m)
#define FDIV4S(d, n, m) NEON3(0x6E20FC00, d, n, m)
#define FMAX4S(d, n, m) NEON3(0x4E20F400, d, n, m)
#define FADD2D(d, n, m) NEON3(0x4E60D400, d, n, m)
#define FMUL2D(d, n, m) NEON3(0x6E60DC00, d, n, m)
#define FSQRT4S(d, n) NEON2(0x6EA1F800, d, n)
#define MOV16B(d, n) NEON3(0x4EA01C00, d, n, n)

// FCVTL widens the low two float32 lanes of n to float64, and FCVTL2 the high two.
#define FCVTL(d, n) NEON2(0x0E617800, d, n)
#define FCVTL2(d, n) NEON2(0x4E617800, d, n)

// FLUSH4S zeroes the lanes of x that are smaller in size than limit, with FACGT and BIC.
#define FLUSH4S(x, limit, scratch) \
	NEON3(0x6EA0EC00, scratch, limit, x) \
	NEON3(0x4E601C00, x, x, scratch)
