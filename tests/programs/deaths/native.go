// Faults in a function of C.
package main

// __attribute__((noinline)) int read_grams(int *parcel) { return *parcel + 1; }
import "C"

func main() { println(C.read_grams(nil)) }
