// stuck COUNT [panic | pauses MIB]: two goroutines deadlock, and so many more wait for orders. With "pauses" it fills a
// heap, and prints each pause that is the longest yet.
package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"
)

var stock, till sync.Mutex
var heap []byte

func sell() {
	stock.Lock()
	time.Sleep(100 * time.Millisecond)
	till.Lock() // sell
}

func restock() {
	till.Lock()
	time.Sleep(100 * time.Millisecond)
	stock.Lock() // restock
}

func takeOrders(orders chan int) {
	<-orders // takeOrders
}

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	orders := make(chan int)
	for i := 0; i < count; i++ {
		go takeOrders(orders)
	}
	if len(os.Args) > 3 {
		mib, _ := strconv.Atoi(os.Args[3])
		heap = bytes.Repeat([]byte("h"), mib<<20)
	}
	go sell()
	go restock()
	time.Sleep(400 * time.Millisecond)
	fmt.Println("ready")
	if len(os.Args) > 2 && os.Args[2] == "panic" {
		panic("out of patience")
	}
	for longest, last := time.Duration(0), time.Now(); len(os.Args) > 2; last = time.Now() {
		time.Sleep(100 * time.Microsecond)
		if pause := time.Since(last); pause > longest {
			longest = pause
			fmt.Printf("%f\n", pause.Seconds())
		}
	}
	time.Sleep(time.Hour)
}
