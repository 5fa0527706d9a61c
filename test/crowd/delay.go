package main

import (
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"
)

// Far more packets than any test has in flight.
const queueLength = 1 << 17

type packet struct {
	data []byte
	due  time.Time
}

// delay makes two TUN devices, and passes packets between them. Not every kernel has netem to do this.
func delay(arguments []string) {
	roundTrip, err := time.ParseDuration(arguments[0])
	check(err)
	one, other := openTUN(arguments[1]), openTUN(arguments[2])
	fmt.Println("ready")
	go forward(one, other, roundTrip/2)
	forward(other, one, roundTrip/2)
}

func openTUN(name string) *os.File {
	descriptor, err := syscall.Open("/dev/net/tun", syscall.O_RDWR, 0)
	check(err)
	ifreq := struct {
		name  [syscall.IFNAMSIZ]byte
		flags uint16
		_     [22]byte
	}{flags: syscall.IFF_TUN | syscall.IFF_NO_PI}
	copy(ifreq.name[:], name)
	if _, _, errno := syscall.Syscall(
		syscall.SYS_IOCTL, uintptr(descriptor), syscall.TUNSETIFF, uintptr(unsafe.Pointer(&ifreq))); errno != 0 {
		check(errno)
	}
	return os.NewFile(uintptr(descriptor), name)
}

func forward(from, to *os.File, latency time.Duration) {
	queue := make(chan packet, queueLength)
	go func() {
		for next := range queue {
			time.Sleep(time.Until(next.due))
			to.Write(next.data) // This fails only while the device is still down.
		}
	}()
	buffer := make([]byte, 1<<16)
	for {
		size, err := from.Read(buffer)
		check(err)
		queue <- packet{append([]byte(nil), buffer[:size]...), time.Now().Add(latency)}
	}
}
