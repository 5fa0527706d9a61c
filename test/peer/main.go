// Peer is a TLS caller or a TLS webhook with Go's defaults, as kube-apiserver and controller-runtime are.
//
//	peer call                    reads lines of "ADDRESS NAME BUNDLE", and answers each with "ok" or the error
//	peer serve ADDRESS CERT_DIR  serves /validate, whose reply says how the connection came about, and a
//	                             second later the admission routes /admit/0 to /admit/9
package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

func call(address, name, bundlePath string) error {
	bundle, err := os.ReadFile(bundlePath)
	if err != nil {
		log.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	dialer := &net.Dialer{Timeout: 20 * time.Second}
	connection, err := tls.DialWithDialer(dialer, "tcp", address, &tls.Config{RootCAs: roots, ServerName: name})
	if err != nil {
		return err
	}
	return connection.Close()
}

func callEach() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.SplitN(lines.Text(), " ", 3)
		if err := call(words[0], words[1], words[2]); err != nil {
			fmt.Printf("%q\n", err)
		} else {
			fmt.Println("ok")
		}
	}
}

// admit logs an error for the requests for which controller-runtime does.
func admit(reply http.ResponseWriter, call *http.Request) {
	var review struct {
		Kind    string
		Request struct{ UID string }
	}
	fmt.Println("asked")
	err := json.NewDecoder(call.Body).Decode(&review)
	if err != nil || call.Header.Get("Content-Type") != "application/json" || review.Kind != "AdmissionReview" {
		log.Println("unable to decode the request:", err)
	}
	json.NewEncoder(reply).Encode(map[string]any{"response": map[string]any{"uid": review.Request.UID}})
}

func serve(address, folder string) {
	http.HandleFunc("/validate", func(reply http.ResponseWriter, call *http.Request) {
		if call.URL.Query().Has("close") {
			reply.Header().Set("Connection", "close")
		}
		json.NewEncoder(reply).Encode(map[string]any{"peer": call.RemoteAddr, "resumed": call.TLS.DidResume})
	})
	listener, err := net.Listen("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening")
	time.AfterFunc(time.Second, func() {
		for number := range 10 {
			http.HandleFunc(fmt.Sprint("/admit/", number), admit)
		}
	})
	server := &http.Server{ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			fmt.Println("closed")
		}
	}}
	log.Fatal(server.ServeTLS(listener, folder+"/tls.crt", folder+"/tls.key"))
}

func main() {
	switch {
	case len(os.Args) == 2 && os.Args[1] == "call":
		callEach()
	case len(os.Args) == 4 && os.Args[1] == "serve":
		serve(os.Args[2], os.Args[3])
	default:
		log.Fatal("usage: peer call | peer serve ADDRESS CERT_DIR")
	}
}
