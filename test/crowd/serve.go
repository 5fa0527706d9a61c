package main

import (
	"crypto/tls"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// The size of the reply to /endless, which no buffer on its way can hold.
const endlessSize = 256 << 20

func serve(arguments []string) {
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	stall := flags.Duration("stall", 0, "read no body for this long after the first call arrives")
	pair := flags.String("pair", "", "serve TLS with the chain and the key in this file")
	check(flags.Parse(arguments))

	var stalled sync.Once
	http.HandleFunc("/validate", func(reply http.ResponseWriter, request *http.Request) {
		if request.Method != "POST" {
			return
		}
		stalled.Do(func() { time.Sleep(*stall) })
		checksum := crc32.NewIEEE()
		size, err := io.Copy(checksum, request.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		io.WriteString(reply, receipt(request.URL.Query().Get("call"), size, checksum.Sum32()))
	})
	http.HandleFunc("/endless", func(reply http.ResponseWriter, _ *http.Request) {
		piece := make([]byte, 64<<10)
		for sent := 0; sent < endlessSize; sent += len(piece) {
			if _, err := reply.Write(piece); err != nil {
				return
			}
		}
	})

	listener, err := net.Listen("tcp", flags.Arg(0))
	check(err)
	fmt.Println("listening")
	server := http.Server{ConnState: func(connection net.Conn, state http.ConnState) {
		if state == http.StateNew {
			if secured, isTLS := connection.(*tls.Conn); isTLS {
				connection = secured.NetConn()
			}
			connection.(*net.TCPConn).SetWriteBuffer(loopbackSendBuffer)
		}
	}}
	if *pair != "" {
		check(server.ServeTLS(listener, *pair, *pair))
	}
	check(server.Serve(listener))
}
