// Usage: SSL_CERT_FILE=CA pq_client ADDRESS. Connects with Go's defaults, and prints the key exchange that was agreed.
package main

import (
	"crypto/tls"
	"fmt"
	"log"
	"os"
)

func main() {
	connection, err := tls.Dial("tcp", os.Args[1], nil)
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()
	fmt.Println(connection.ConnectionState().CurveID)
}
