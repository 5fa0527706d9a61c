// A validating webhook that allows everything, as the workload of the tests on a real node.
// It serves plain HTTP, or TLS from a folder, and finishes its calls on SIGTERM.
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

type review struct {
	Request struct {
		UID    string
		Object struct {
			Data struct{ Delay string }
		}
	}
}

// The warning names this pod, which proves that a webhook was asked, and which.
// A ConfigMap with the key "delay" is answered that much later.
func validate(reply http.ResponseWriter, call *http.Request) {
	var asked review
	if err := json.NewDecoder(call.Body).Decode(&asked); err != nil {
		http.Error(reply, err.Error(), http.StatusBadRequest)
		return
	}
	if delay, err := time.ParseDuration(asked.Request.Object.Data.Delay); err == nil {
		time.Sleep(delay)
	}
	reply.Header().Set("Content-Type", "application/json")
	json.NewEncoder(reply).Encode(map[string]any{
		"apiVersion": "admission.k8s.io/v1",
		"kind":       "AdmissionReview",
		"response": map[string]any{
			"uid":      asked.Request.UID,
			"allowed":  true,
			"warnings": []string{"admitted by " + os.Getenv("HOSTNAME")},
		},
	})
}

// Reads the pair for each handshake, so a new one is served as soon as it is in the folder.
// Like most webhooks, it does not start without one.
func tlsFrom(folder string) *tls.Config {
	read := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(filepath.Join(folder, "tls.crt"), filepath.Join(folder, "tls.key"))
		if err != nil { // The two reads may have straddled a swap.
			pair, err = tls.LoadX509KeyPair(filepath.Join(folder, "tls.crt"), filepath.Join(folder, "tls.key"))
		}
		return &pair, err
	}
	if _, err := read(nil); err != nil {
		log.Fatal(err)
	}
	return &tls.Config{GetCertificate: read}
}

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "the address to listen on")
	folder := flag.String("cert-dir", "", "serve TLS with tls.crt and tls.key from this folder")
	flag.Parse()
	stopping, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)

	http.HandleFunc("/validate", validate)
	server := &http.Server{Addr: *address}
	serve := server.ListenAndServe
	if *folder != "" {
		server.TLSConfig = tlsFrom(*folder)
		serve = func() error { return server.ListenAndServeTLS("", "") }
	}
	go func() {
		if err := serve(); err != http.ErrServerClosed {
			log.Fatal(err)
		}
	}()

	<-stopping.Done()
	if err := server.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
}
