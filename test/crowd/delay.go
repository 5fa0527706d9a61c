package main

import (
	"fmt"
	"syscall"
	"time"
	"unsafe"
)

// Packets move in batches, since waking for each would take much of a core from the callers.
const batchPeriod = time.Millisecond

type packet struct {
	data []byte
	due  time.Time
}

type direction struct {
	from, to int
	queue    []packet
}

// delay makes two TUN devices, and passes packets between them. Not every kernel has netem to do this.
func delay(arguments []string) {
	roundTrip, err := time.ParseDuration(arguments[0])
	check(err)
	one, other := openTUN(arguments[1]), openTUN(arguments[2])
	fmt.Println("ready")
	out, back := direction{from: one, to: other}, direction{from: other, to: one}
	for buffer := make([]byte, 1<<16); ; time.Sleep(batchPeriod) {
		out.forward(buffer, roundTrip/2)
		back.forward(buffer, roundTrip/2)
	}
}

func openTUN(name string) int {
	descriptor, err := syscall.Open("/dev/net/tun", syscall.O_RDWR|syscall.O_NONBLOCK, 0)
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
	return descriptor
}

// forward queues the packets that have arrived, and delivers those that are due.
func (d *direction) forward(buffer []byte, latency time.Duration) {
	for {
		size, err := syscall.Read(d.from, buffer)
		if err == syscall.EAGAIN {
			break
		}
		check(err)
		d.queue = append(d.queue, packet{append([]byte(nil), buffer[:size]...), time.Now().Add(latency)})
	}
	for now := time.Now(); len(d.queue) > 0 && d.queue[0].due.Before(now); d.queue = d.queue[1:] {
		syscall.Write(d.to, d.queue[0].data) // This fails only while the device is still down.
	}
}
