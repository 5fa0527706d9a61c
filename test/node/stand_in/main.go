// Stands in for webhooks that serve TLS themselves, in the ways that real ones get their certificate:
//
//	mount   from a mounted Secret that something else fills, as kubebuilder's operators do
//	fill    it fills its own Secret and waits for the mount, as cert-controller does
//	memory  it keeps the key in memory and writes its CA to the caBundle each second, as Consul's injector did
//
// It allows everything, and finishes its calls on SIGTERM. A POST to /renew makes it issue a new certificate.
package main

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"flag"
	"log"
	"math/big"
	jitter "math/rand"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

const account = "/var/run/secrets/kubernetes.io/serviceaccount/"

var (
	source      = flag.String("source", "mount", "mount, fill or memory")
	address     = flag.String("listen", ":9443", "the TLS port")
	health      = flag.String("health", "", "a plain port for /healthz and /readyz")
	folder      = flag.String("cert-dir", "/tmp/k8s-webhook-server/serving-certs", "where the Secret is mounted")
	keyDelay    = flag.Duration("key-delay", 0, "how long making the first key takes")
	routesDelay = flag.Duration("routes-delay", 0, "how long it listens before it has its route")

	// The Service and the webhook configuration have the namespace's name.
	name     = os.Getenv("NAMESPACE")
	secret   = "/api/v1/namespaces/" + name + "/secrets/" + name + "-cert"
	inMemory atomic.Pointer[tls.Certificate]
)

type files = map[string][]byte

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

var apiClient = func() *http.Client {
	roots := x509.NewCertPool()
	bundle, _ := os.ReadFile(account + "ca.crt")
	roots.AppendCertsFromPEM(bundle)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}()

// A PATCH is a JSON patch. Returns the data of the answer, if that is a Secret.
func api(method, path string, body any) files {
	server := "https://" + net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	request := must(http.NewRequest(method, server+path, bytes.NewReader(must(json.Marshal(body)))))
	request.Header.Set("Authorization", "Bearer "+string(must(os.ReadFile(account+"token"))))
	request.Header.Set("Content-Type", "application/json-patch+json")
	reply := must(apiClient.Do(request))
	defer reply.Body.Close()
	var object struct{ Data files }
	if err := json.NewDecoder(reply.Body).Decode(&object); err != nil || reply.StatusCode != http.StatusOK {
		log.Fatal(method, " ", path, ": ", reply.Status)
	}
	return object.Data
}

func patch(path, field string, value any) {
	api("PATCH", path, []any{map[string]any{"op": "add", "path": field, "value": value}})
}

func publish(ca []byte) {
	patch("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/"+name,
		"/webhooks/0/clientConfig/caBundle", ca)
}

// Returns the certificate and its key as PEM. Without a signer, it signs itself.
func sign(template *x509.Certificate, signer *tls.Certificate) ([]byte, []byte) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.SerialNumber = big.NewInt(1)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	parent, parentKey := template, any(key)
	if signer != nil {
		parent, parentKey = must(x509.ParseCertificate(signer.Certificate[0])), signer.PrivateKey
	}
	der := must(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
}

// A new certificate from the CA in `old`, or from a new CA if there is none.
func issue(old files) files {
	caCert, caKey := old["ca.crt"], old["ca.key"]
	if caCert == nil {
		caCert, caKey = sign(&x509.Certificate{Subject: pkix.Name{CommonName: name + " CA"}, IsCA: true,
			BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil)
	}
	ca := must(tls.X509KeyPair(caCert, caKey))
	cert, key := sign(&x509.Certificate{Subject: pkix.Name{CommonName: name},
		DNSNames: []string{name + "." + name + ".svc"}}, &ca)
	return files{"ca.crt": caCert, "ca.key": caKey, "tls.crt": cert, "tls.key": key}
}

func fillSecret() {
	data := api("GET", secret, nil)
	if data["tls.crt"] == nil {
		time.Sleep(*keyDelay)
		data = issue(data)
		patch(secret, "/data", data)
	}
	publish(data["ca.crt"])
	http.HandleFunc("/renew", func(http.ResponseWriter, *http.Request) { patch(secret, "/data", issue(data)) })
	// cert-controller's own pauses: a second, doubling, and each up to twice as long.
	for pause := time.Second; ; pause *= 2 {
		if _, err := os.Stat(*folder + "/tls.crt"); err == nil {
			return
		}
		time.Sleep(pause + time.Duration(jitter.Int63n(int64(pause))))
	}
}

func keepInMemory(stopping context.Context) {
	time.Sleep(*keyDelay)
	first := issue(nil)
	use := func(data files) {
		pair := must(tls.X509KeyPair(data["tls.crt"], data["tls.key"]))
		inMemory.Store(&pair)
	}
	http.HandleFunc("/renew", func(http.ResponseWriter, *http.Request) { use(issue(first)) })
	publish(first["ca.crt"])
	use(first)
	for {
		select {
		case <-stopping.Done():
			return
		case <-time.After(time.Second):
			publish(first["ca.crt"])
		}
	}
}

// A mounted pair is read for each handshake, which no real webhook's file watch can beat.
func certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if *source == "memory" {
		return inMemory.Load(), nil
	}
	pair, err := tls.LoadX509KeyPair(*folder+"/tls.crt", *folder+"/tls.key")
	if err != nil { // The two reads may have straddled a swap.
		pair, err = tls.LoadX509KeyPair(*folder+"/tls.crt", *folder+"/tls.key")
	}
	return &pair, err
}

func validate(reply http.ResponseWriter, call *http.Request) {
	var review struct{ Request struct{ UID string } }
	json.NewDecoder(call.Body).Decode(&review)
	reply.Header().Set("Content-Type", "application/json")
	json.NewEncoder(reply).Encode(map[string]any{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		"response": map[string]any{"uid": review.Request.UID, "allowed": true,
			"warnings": []string{"admitted by " + os.Getenv("POD")}}})
}

func main() {
	flag.Parse()
	var listening atomic.Bool
	http.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/readyz", func(reply http.ResponseWriter, _ *http.Request) {
		if !listening.Load() {
			reply.WriteHeader(http.StatusInternalServerError)
		}
	})
	if *health != "" {
		go http.Serve(must(net.Listen("tcp", *health)), nil)
	}
	if *source == "fill" {
		fillSecret()
	}
	stopping, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	if *source == "memory" {
		go keepInMemory(stopping)
	}
	must(certificate(nil))

	server := &http.Server{TLSConfig: &tls.Config{GetCertificate: certificate}}
	time.AfterFunc(*routesDelay, func() { http.HandleFunc("/validate", validate) })
	go server.ServeTLS(must(net.Listen("tcp", *address)), "", "")
	listening.Store(true)
	<-stopping.Done()
	server.Shutdown(context.Background())
}
