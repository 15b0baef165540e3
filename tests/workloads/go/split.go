// Spends three quarters of its time in alpha and the rest in beta. Neither has a frame of its own,
// and both do their work in functions that the compiler inlines.
package main

var sink uint64

func mix(x uint64) uint64 {
	return x*6364136223846793005 + 1
}

func churn(x uint64, rounds int) uint64 {
	for rounds > 0 {
		x = mix(x)
		rounds--
	}
	return x
}

//go:noinline
func alpha() { sink = churn(sink, 30000) }

//go:noinline
func beta() { sink = churn(sink, 10000) }

//go:noinline
func serve() {
	alpha()
	beta()
}

func main() {
	for {
		serve()
	}
}
