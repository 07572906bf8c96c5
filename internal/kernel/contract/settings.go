package contract

import (
	"fmt"
	"math"
)

// The checks below suit cmp.Or, which returns the first error. All of them refuse NaN.

// Positive requires a finite setting above 0.
func Positive(name string, value float64) error {
	return require(value > 0 && Finite(value), name, value, "a finite number above 0")
}

// NotNegative requires a finite setting of 0 or more.
func NotNegative(name string, value float64) error {
	return require(value >= 0 && Finite(value), name, value, "a finite number of at least 0")
}

// Decay requires a setting from 0 up to, but not including, 1.
func Decay(name string, value float64) error {
	return require(value >= 0 && value < 1, name, value, "at least 0 and below 1")
}

// Fraction requires a setting strictly between 0 and 1.
func Fraction(name string, value float64) error {
	return require(value > 0 && value < 1, name, value, "above 0 and below 1")
}

// Epsilon requires a divisor's guard above the root of the squares that the kernels flush to 0.
func Epsilon(name string, value float64) error {
	return require(value >= 1e-16 && value <= math.MaxFloat32, name, value, "a finite number of at least 1e-16")
}

// Rate returns a learning rate scaled by a schedule's factor, which the caller's code computed.
func Rate(rate, factor float64) (float64, error) {
	scaled := rate * factor
	if !(factor >= 0 && scaled <= math.MaxFloat32) {
		return 0, fmt.Errorf("the schedule scales the learning rate %v by %v, want a finite rate of at least 0", rate, factor)
	}
	return scaled, nil
}

func require(ok bool, name string, value float64, want string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%s is %v, want %s", name, value, want)
}
