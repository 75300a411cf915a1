// A Go program that crashes with the runtime's usual reservations of address space.
package main

var heap []byte

func main() {
	heap = make([]byte, 8<<20)
	for i := range heap {
		heap[i] = byte(i % 251)
	}
	panic("the ledger is closed")
}
