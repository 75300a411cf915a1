// panics HOW: panics, which dumps core under GOTRACEBACK=crash.
package main

import (
	"fmt"
	"os"
	"sync"
)

type account struct{ balance int }

func (a *account) peek() int { return a.balance }

//go:noinline
func audit(a *account) int { return a.peek() + 1 }

//go:noinline
func settle(day int) { panic(fmt.Errorf("day %d is still open", day)) }

//go:noinline
func unlockTwice() { new(sync.Mutex).Unlock() }

func main() {
	switch os.Args[len(os.Args)-1] {
	case "nil":
		fmt.Println(audit(nil))
	case "number":
		panic(-40 - len(os.Args))
	case "fatal":
		unlockTwice()
	}
	go settle(len(os.Args))
	select {}
}
