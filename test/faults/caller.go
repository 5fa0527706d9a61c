// Usage: SSL_CERT_FILE=CA caller -seed N -address HOST:PORT -ledger FILE URL...
//
// Caller keeps calling each URL through the proxy at the address until stdin closes, and then lets its calls
// end. It writes each call to a ledger, and verifies none. No call is ever sent again.
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

const largestBody = 3 << 20

var (
	seed       = flag.Int64("seed", 0, "decides each caller's sequence of calls")
	address    = flag.String("address", "", "the proxy, which is dialled for every host")
	timeout    = flag.Duration("timeout", time.Minute, "how long a call may take")
	ledgerPath = flag.String("ledger", "", "the file to write")

	// Each body is a slice of this, since making random bytes for each call would be most of the work.
	noise = make([]byte, 2*largestBody)

	errRetry = errors.New("the connection failed the call, and Go tried to send it again")
)

// entry is `Call` in ledgers.py, which explains the fields.
type entry struct {
	ID             string  `json:"id"`
	Backend        string  `json:"backend"`
	Protocol       string  `json:"protocol"`
	Size           int     `json:"size"`
	HasLength      bool    `json:"has_length"`
	Digest         string  `json:"digest"`
	Start          float64 `json:"start"`
	End            float64 `json:"end"`
	Reused         bool    `json:"reused"`
	Certificate    string  `json:"certificate"`
	Status         int     `json:"status"`
	Error          string  `json:"error"`
	TimedOut       bool    `json:"timed_out"`
	ReplyID        string  `json:"reply_id"`
	ReplyBackend   string  `json:"reply_backend"`
	ReplySize      int     `json:"reply_size"`
	ReplyDigest    string  `json:"reply_digest"`
	ExpectedDigest string  `json:"expected_digest"`
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// now reads CLOCK_MONOTONIC, as the schedule does. Go's own monotonic time cannot leave its process.
func now() float64 {
	var moment syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, 1, uintptr(unsafe.Pointer(&moment)), 0)
	return float64(moment.Nano()) / 1e9
}

func digest(parts ...[]byte) string {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(part)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func newTransport(http2, keep bool) *http.Transport {
	return &http.Transport{
		ForceAttemptHTTP2:   http2,
		DisableKeepAlives:   !keep,
		MaxIdleConnsPerHost: 16,
		// hookgate closes a connection that is dialled and then never used, which could race with a call.
		IdleConnTimeout: 5 * time.Second,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, *address)
		},
	}
}

// A caller makes one call at a time to one backend. Callers of one site share kept connections.
type caller struct {
	url       *url.URL
	protocol  string
	transport *http.Transport
	random    *rand.Rand
}

// newBody favours small bodies. The middle sizes lie on both sides of the 64 KiB that hookgate can resend.
func (c *caller) newBody() []byte {
	var size int
	switch percentile := c.random.Intn(100); {
	case percentile < 10:
		size = 0
	case percentile < 70:
		size = 1 + c.random.Intn(4<<10)
	case percentile < 96:
		size = 4<<10 + c.random.Intn(200<<10)
	default:
		size = 1<<20 + c.random.Intn(largestBody-1<<20)
	}
	return noise[c.random.Intn(largestBody):][:size]
}

func (c *caller) newRequest(id string, body []byte, hasLength bool) *http.Request {
	query := fmt.Sprintf("?pause=%dms&chunked=%t", c.random.Intn(30), c.random.Intn(2) == 0)
	request := must(http.NewRequest(http.MethodPost, c.url.String()+query, bytes.NewReader(body)))
	request.Header.Set("Call-Id", id)
	if !hasLength {
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), -1
	}
	return request
}

// send fills in the outcome. Go may pick another connection if the first became unusable before any of the
// call was written. Any later attempt is a retry, which is stopped and counts as an error.
func (c *caller) send(request *http.Request, body []byte, call *entry) error {
	ctx, cancel := context.WithTimeout(context.Background(), *timeout)
	defer cancel()
	var sent, retried, reused atomic.Bool
	trace := &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) {
			reused.Store(info.Reused)
			if sent.Load() {
				retried.Store(true)
				cancel()
			}
		},
		WroteHeaders: func() { sent.Store(true) },
	}
	request.GetBody = func() (io.ReadCloser, error) {
		if sent.Load() {
			return nil, errRetry
		}
		return io.NopCloser(bytes.NewReader(body)), nil
	}
	reply, err := c.transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, trace)))
	call.Reused = reused.Load()
	if err == nil {
		defer reply.Body.Close()
		err = readReply(reply, body, call)
	}
	if retried.Load() {
		return errRetry
	}
	return err
}

func readReply(reply *http.Response, body []byte, call *entry) error {
	echo, err := io.ReadAll(reply.Body)
	call.Protocol, call.Status = reply.Proto, reply.StatusCode
	call.Certificate = digest(reply.TLS.PeerCertificates[0].Raw)
	call.ReplyID, call.ReplyBackend = reply.Header.Get("Call-Id"), reply.Header.Get("Backend-Name")
	call.ReplySize, call.ReplyDigest = len(echo), digest(echo)
	call.ExpectedDigest = digest(body[:min(len(echo), len(body))])
	return err
}

func (c *caller) call(id string) entry {
	body, hasLength := c.newBody(), c.random.Intn(2) == 0
	request := c.newRequest(id, body, hasLength)
	head := fmt.Sprintln(request.Method, request.Host, request.URL.RequestURI())
	call := entry{ID: id, Backend: c.url.Host + c.url.Path, Protocol: c.protocol, Size: len(body),
		HasLength: hasLength, Digest: digest([]byte(head), body), Start: now()}
	if err := c.send(request, body, &call); err != nil {
		call.Error, call.TimedOut = err.Error(), errors.Is(err, context.DeadlineExceeded)
	}
	call.End = now()
	return call
}

// newCallers gives each URL, on each protocol, two callers that keep their connections and one that does not.
func newCallers(random *rand.Rand) (callers []*caller) {
	for _, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
		http2 := protocol == "HTTP/2.0"
		kept := newTransport(http2, true)
		for _, target := range flag.Args() {
			for _, transport := range []*http.Transport{kept, kept, newTransport(http2, false)} {
				own := rand.New(rand.NewSource(random.Int63()))
				callers = append(callers, &caller{must(url.Parse(target)), protocol, transport, own})
			}
		}
	}
	return callers
}

func main() {
	flag.Parse()
	ledger := must(os.Create(*ledgerPath))
	random := rand.New(rand.NewSource(*seed))
	random.Read(noise)

	var ended atomic.Bool
	var running sync.WaitGroup
	for number, c := range newCallers(random) {
		running.Add(1)
		go func() {
			defer running.Done()
			for serial := 0; !ended.Load(); serial++ {
				line := must(json.Marshal(c.call(fmt.Sprintf("%d-%d", number, serial))))
				must(ledger.Write(append(line, '\n')))
				time.Sleep(time.Duration(c.random.Intn(100)) * time.Millisecond)
			}
		}()
	}
	io.Copy(io.Discard, os.Stdin)
	ended.Store(true)
	running.Wait()
}
