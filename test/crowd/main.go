// Command crowd does those jobs in the tests and benchmarks of many callers for which Python is too slow.
//
//	crowd call [FLAG...] URL       makes many calls, and prints the outcome as JSON
//	crowd serve [FLAG...] ADDRESS  is their backend
//	crowd memory PID               samples the memory of a process and its sockets
//	crowd delay ROUND-TRIP TUN TUN delays packets between two new devices
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	commands := map[string]func([]string){"call": call, "serve": serve, "memory": sampleMemory, "delay": delay}
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		log.Fatal("usage: crowd call|serve|memory|delay ...")
	}
	commands[os.Args[1]](os.Args[2:])
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func printJSON(value any) {
	check(json.NewEncoder(os.Stdout).Encode(value))
}

// receipt is the backend's reply. It shows that the right call arrived, whole and unchanged.
func receipt(call string, size int64, checksum uint32) string {
	return fmt.Sprintf("call %s: %d bytes, CRC-32 %08x", call, size, checksum)
}
