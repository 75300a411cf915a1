// cache PORT MIB: holds so much data, and answers HTTP on loopback.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

func main() {
	mib, _ := strconv.Atoi(os.Args[2])
	entries := make([][]byte, mib*1024)
	for i := range entries {
		entries[i] = fmt.Appendf(make([]byte, 0, 1024), "ballast %d", i)
	}

	// SIGABRT gets its default action back, so that a measured hold does not include the runtime's traceback.
	var action [4]uint64
	syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(syscall.SIGABRT), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0)

	http.HandleFunc("/", func(reply http.ResponseWriter, _ *http.Request) { fmt.Fprintln(reply, len(entries)) })
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
