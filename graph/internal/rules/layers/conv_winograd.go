package layers

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Winograd's method computes a 4x4 tile of a 3x3 convolution from a 6x6 patch with 36 products
// for each pair of channels, instead of 144. Patch and kernel are evaluated as polynomials at a few
// points, multiplied there, and interpolated back. Every step is a matrix product.
const (
	tileSize  = 4
	patchSize = tileSize + 2
	// winogradChannels is the number of channels from which the products outweigh the transforms.
	winogradChannels = 48
)

// winogradWork is the number of multiplications per example from which the method is used. It
// rounds about ten times worse than a direct convolution, so it is kept to where it saves most.
var winogradWork = 50_000_000

// winogradPoints, with infinity as the sixth, round better than the usual 0, ±1, ±2.
var winogradPoints = []float64{0, 1, -1, 0.5, -2}

// winograd is a convolution whose maps have static sizes.
type winograd struct {
	convolution
	sourceSize, resultSize, pads []int
}

func newWinograd(k convolution) (winograd, bool) {
	source, fixedSource := k.source.ConstInts()
	result, fixedResult := k.result.ConstInts()
	pads, fixedPads := k.pads()
	fits := slices.Equal(k.kernel, []int{3, 3}) && allEqual(k.strides, 1) && allEqual(k.dilations, 1) && k.groups == 1
	if !fits || !fixedSource || !fixedResult || !fixedPads {
		return winograd{}, false
	}
	pays := min(k.inputs, k.outputs) >= winogradChannels && 9*k.inputs*k.outputs*k.positions >= winogradWork
	return winograd{k, source, result, pads}, pays
}

// differentiate returns the result and the two gradients.
//
// The source's gradient is the same convolution of the mirrored dy, mirrored back, with each
// matrix of weights transposed. So both passes share the transformed weights, and the two
// gradients share the transformed dy.
func (k winograd) differentiate(x, weight, dy *ir.Value) (y, dx, dWeight *ir.Value) {
	const points = patchSize * patchSize
	patchTransform, kernelTransform, tileTransform := winogradMatrices()
	batch := x.Dim(0)
	source, result := pixelMap{batch, k.inputs, k.sourceSize, false}, pixelMap{batch, k.outputs, k.resultSize, false}
	transform := func(matrix, patches *ir.Value, channels int) *ir.Value {
		return matrix.MatMul(patches).ReshapeTo(points, -1, channels)
	}
	untransform := func(products *ir.Value) *ir.Value {
		return ir.Gemm(tileTransform, products.ReshapeTo(points, -1), true, false)
	}

	weights := ir.Gemm(kernelTransform, weight.ReshapeTo(-1, 9), false, true).ReshapeTo(points, k.outputs, k.inputs)
	pixels := source.table(x)
	patches := transform(patchTransform, source.patches(pixels, patchSize, k.pads, k.resultSize), k.inputs)
	y = result.assemble(untransform(transposedProduct(patches, weights)))

	source.mirrored, result.mirrored = true, true
	margins := []int{2 - k.pads[2], 2 - k.pads[3]}
	dPatches := transform(patchTransform, result.patches(result.table(dy), patchSize, margins, k.sourceSize), k.outputs)
	dx = source.assemble(untransform(dPatches.MatMul(weights)))

	tiles := transform(tileTransform, source.patches(pixels, tileSize, []int{0, 0}, k.sourceSize), k.inputs)
	dWeights := dPatches.Transpose(0, 2, 1).MatMul(tiles).ReshapeTo(points, -1)
	return y, dx, ir.Gemm(dWeights, kernelTransform, true, false).ReshapeTo(k.weightShape()...)
}

// pixelMap is a batch of images, read as a table with a row of channels for each pixel.
type pixelMap struct {
	batch    *ir.Value
	channels int
	size     []int
	mirrored bool
}

// table ends each image with a row of zeros, which stands for all its padding.
func (m pixelMap) table(images *ir.Value) *ir.Value {
	pixels := images.ReshapeTo(0, 0, -1).Transpose(0, 2, 1)
	return ir.Op("Pad", pixels, ir.Ints(0, 0, 0, 0, 1, 0)).ReshapeTo(-1, m.channels)
}

func (m pixelMap) row(line, column int) int {
	pixels := tensor.Elements(m.size)
	switch {
	case line < 0 || line >= m.size[0] || column < 0 || column >= m.size[1]:
		return pixels
	case m.mirrored:
		return pixels - 1 - (line*m.size[1] + column)
	default:
		return line*m.size[1] + column
	}
}

// patches gathers a square of the given side for each tile of a covered area, starting a margin
// before the tile. The result is a matrix [positions in the square, tiles*examples*channels].
func (m pixelMap) patches(table *ir.Value, side int, margins, covered []int) *ir.Value {
	var rows []int
	for position := range side * side {
		for top := 0; top < covered[0]; top += tileSize {
			for left := 0; left < covered[1]; left += tileSize {
				rows = append(rows, m.row(top+position/side-margins[0], left+position%side-margins[1]))
			}
		}
	}
	starts := ir.Iota(m.batch).Mul(ir.Int(tensor.Elements(m.size) + 1))
	return table.Gather(0, ir.Ints(rows...).Unsqueeze(1).Add(starts)).ReshapeTo(side*side, -1)
}

// assemble turns tiles, laid out as patches are, into images.
func (m pixelMap) assemble(tiles *ir.Value) *ir.Value {
	across := (m.size[1] + tileSize - 1) / tileSize
	count := (m.size[0] + tileSize - 1) / tileSize * across
	rows := make([]int, tensor.Elements(m.size))
	for line := range m.size[0] {
		for column := range m.size[1] {
			position, tile := line%tileSize*tileSize+column%tileSize, line/tileSize*across+column/tileSize
			rows[m.row(line, column)] = position*count + tile
		}
	}
	indices := ir.Ints(rows...).Mul(m.batch).Add(ir.Iota(m.batch).Unsqueeze(1))
	return tiles.ReshapeTo(-1, m.channels).Gather(0, indices).Transpose(0, 2, 1).ReshapeTo(0, 0, m.size[0], m.size[1])
}

// winogradMatrices returns the transforms of a patch, a kernel and a tile, in two dimensions. Each
// has a row for each pair of points. The tile's is the transpose of the way back.
func winogradMatrices() (patch, kernel, tile *ir.Value) {
	var patchRows, kernelRows, tileRows [][]float64
	for i, point := range winogradPoints {
		others, scale := slices.Delete(slices.Clone(winogradPoints), i, i+1), 1.0
		for _, other := range others {
			scale /= point - other
		}
		patchRows = append(patchRows, append(polynomialWithRoots(others), 0))
		kernelRows = append(kernelRows, powers(point, 3, scale))
		tileRows = append(tileRows, powers(point, tileSize, 1))
	}
	// At infinity, a polynomial's value is its leading coefficient.
	return outerSquare(append(patchRows, polynomialWithRoots(winogradPoints))),
		outerSquare(append(kernelRows, []float64{0, 0, 1})),
		outerSquare(append(tileRows, []float64{0, 0, 0, 1}))
}

// polynomialWithRoots returns coefficients, lowest power first.
func polynomialWithRoots(roots []float64) []float64 {
	coefficients := []float64{1}
	for _, root := range roots {
		shifted := append([]float64{0}, coefficients...)
		for i, coefficient := range coefficients {
			shifted[i] -= root * coefficient
		}
		coefficients = shifted
	}
	return coefficients
}

func powers(base float64, count int, scale float64) []float64 {
	values := make([]float64, count)
	for i := range values {
		values[i] = scale * math.Pow(base, float64(i))
	}
	return values
}

// outerSquare returns the Kronecker product of a matrix with itself.
func outerSquare(matrix [][]float64) *ir.Value {
	var values []float64
	for _, first := range matrix {
		for _, second := range matrix {
			for _, a := range first {
				for _, b := range second {
					values = append(values, a*b)
				}
			}
		}
	}
	return ir.Floats(values...).ReshapeTo(len(matrix)*len(matrix), -1)
}
