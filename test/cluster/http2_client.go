// Usage: SSL_CERT_FILE=CA http2_client URL. Keeps eight callers posting to an echoing backend until stdin closes.
// Prints a line for each call: the protocol and the certificate's fingerprint, or what went wrong.
package main

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

func call(client *http.Client, size int, sized bool) string {
	body := make([]byte, size)
	rand.Read(body)
	request, _ := http.NewRequest("POST", os.Args[1], bytes.NewReader(body))
	if !sized {
		request.ContentLength = -1
	}
	reply, err := client.Do(request)
	if err != nil {
		return "failed: " + err.Error()
	}
	defer reply.Body.Close()
	echo, err := io.ReadAll(reply.Body)
	if err != nil || !bytes.Equal(echo, body) {
		return fmt.Sprint("failed: ", reply.Status, " ", err)
	}
	return fmt.Sprintf("%s %x", reply.Proto, sha256.Sum256(reply.TLS.PeerCertificates[0].Raw))
}

func main() {
	transport := &http.Transport{ForceAttemptHTTP2: true}
	client := &http.Client{Transport: transport}

	var ended atomic.Bool
	var callers sync.WaitGroup
	for number := 0; number < 8; number++ {
		callers.Add(1)
		go func(number int) {
			defer callers.Done()
			for !ended.Load() {
				fmt.Println(call(client, 50<<(2*number), number%2 == 1))
				time.Sleep(10 * time.Millisecond)
			}
		}(number)
	}
	io.Copy(io.Discard, os.Stdin)
	ended.Store(true)
	callers.Wait()
}
