package parquet

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"math/big"
	"strconv"
	"time"
	"unicode/utf8"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/x448/float16"
)

const secondsPerDay = 24 * 60 * 60

// appendValue writes a leaf's value as JSON, spelled as pandas spells it in a CSV file.
func appendValue(text []byte, v pq.Value, t pq.Type) []byte {
	if v.IsNull() {
		return append(text, "null"...)
	}
	if logical := t.LogicalType(); logical != nil {
		switch logical := logical.Value.(type) {
		case *format.DecimalType:
			return appendDecimal(text, v, int(logical.Scale))
		case *format.DateType:
			return appendTime(text, time.Unix(int64(v.Int32())*secondsPerDay, 0), time.DateOnly)
		case *format.TimeType:
			return appendTime(text, instant(integer(v), logical.Unit), "15:04:05.999999999")
		case *format.TimestampType:
			if logical.IsAdjustedToUTC {
				return appendTime(text, instant(v.Int64(), logical.Unit), timestamp+"-07:00")
			}
			return appendTime(text, instant(v.Int64(), logical.Unit), timestamp)
		case *format.Float16Type:
			return appendFloat(text, float64(float16.Frombits(binary.LittleEndian.Uint16(v.ByteArray())).Float32()), 32)
		case *format.IntType:
			if !logical.IsSigned && v.Kind() == pq.Int32 {
				return strconv.AppendUint(text, uint64(v.Uint32()), 10)
			} else if !logical.IsSigned {
				return strconv.AppendUint(text, v.Uint64(), 10)
			}
		}
	}
	return appendPlain(text, v)
}

func appendPlain(text []byte, v pq.Value) []byte {
	switch v.Kind() {
	case pq.Boolean:
		return strconv.AppendBool(text, v.Boolean())
	case pq.Int32, pq.Int64:
		return strconv.AppendInt(text, integer(v), 10)
	case pq.Int96: // Spark's timestamp: nanoseconds, and then a Julian day
		const dayOf1970 = 2440588
		return appendTime(text, time.Unix((int64(v.Int96()[2])-dayOf1970)*secondsPerDay, v.Int96().Int64()), timestamp)
	case pq.Float:
		return appendFloat(text, float64(v.Float()), 32)
	case pq.Double:
		return appendFloat(text, v.Double(), 64)
	default:
		if !utf8.Valid(v.ByteArray()) {
			return appendJSON(text, v.ByteArray()) // as base64
		}
		return appendJSON(text, string(v.ByteArray()))
	}
}

func integer(v pq.Value) int64 {
	if v.Kind() == pq.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func appendJSON[T string | []byte](text []byte, value T) []byte {
	quoted, _ := json.Marshal(value) // never fails for these types
	return append(text, quoted...)
}

func appendFloat(text []byte, x float64, bits int) []byte {
	switch size, start := math.Abs(x), len(text); {
	case math.IsNaN(x):
		return append(text, "null"...)
	case math.IsInf(x, 0):
		return appendJSON(text, strconv.FormatFloat(x, 'g', -1, bits))
	case size >= 1e16 || size > 0 && size < 1e-4:
		return strconv.AppendFloat(text, x, 'e', -1, bits)
	default:
		if text = strconv.AppendFloat(text, x, 'f', -1, bits); !bytes.Contains(text[start:], []byte(".")) {
			text = append(text, ".0"...)
		}
		return text
	}
}

func appendDecimal(text []byte, v pq.Value, scale int) []byte {
	const mostDigits = 100 // Arrow has 76. A damaged scale must not fill the memory.
	digits := new(big.Int)
	if v.Kind() == pq.Int32 || v.Kind() == pq.Int64 {
		digits.SetInt64(integer(v))
	} else if raw := v.ByteArray(); digits.SetBytes(raw).BitLen() == 8*len(raw) && len(raw) > 0 { // negative, in two's complement
		digits.Sub(digits, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	if scale < 0 || scale > mostDigits {
		return strconv.AppendInt(append(digits.Append(text, 10), 'e'), int64(-scale), 10)
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return append(text, new(big.Rat).SetFrac(digits, unit).FloatString(scale)...)
}

const timestamp = time.DateTime + ".999999999"

func instant(ticks int64, unit format.TimeUnit) time.Time {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return time.UnixMilli(ticks)
	case *format.MicroSeconds:
		return time.UnixMicro(ticks)
	}
	return time.Unix(0, ticks)
}

func appendTime(text []byte, t time.Time, layout string) []byte {
	return append(t.UTC().AppendFormat(append(text, '"'), layout), '"')
}
