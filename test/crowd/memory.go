package main

import (
	"fmt"
	"log"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

const (
	samplePeriod = 25 * time.Millisecond
	// The kernel's own objects for one socket: tcp_sock, inode, dentry, file and epoll entry.
	socketOverhead = 4 << 10
)

// From linux/sock_diag.h and linux/inet_diag.h.
const (
	sockDiagByFamily  = 20
	inetDiagSkMeminfo = 7
	tcpTimeWait       = 6
)

type inetDiagRequest struct {
	header                          syscall.NlMsghdr
	family, protocol, extensions, _ uint8
	states                          uint32
	_                               [48]byte
}

type inetDiagMessage struct {
	_     [68]byte
	inode uint32
}

type skMeminfo struct {
	rmemAlloc, _, _, _, fwdAlloc, wmemQueued int32
}

// usage is what cgroup v2 would charge. Sockets in the backlog are not yet the process's, and do not count.
type usage struct {
	AnonymousBytes int `json:"anonymous_bytes"`
	SocketBytes    int `json:"socket_bytes"`
	Sockets        int `json:"sockets"`
}

var rssAnon = regexp.MustCompile(`RssAnon:\s+(\d+)`)

// sampleMemory prints each new peak, until the process ends. It must run in that process's network namespace.
func sampleMemory(arguments []string) {
	process := "/proc/" + arguments[0]
	netlink, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM, syscall.NETLINK_INET_DIAG)
	check(err)
	for peak := 0; ; time.Sleep(samplePeriod) {
		inodes := socketInodes(process)
		now := usage{Sockets: len(inodes), SocketBytes: len(inodes) * socketOverhead}
		for _, family := range []uint8{syscall.AF_INET, syscall.AF_INET6} {
			now.SocketBytes += bufferBytes(netlink, family, inodes)
		}
		status, _ := os.ReadFile(process + "/status")
		match := rssAnon.FindSubmatch(status)
		if match == nil {
			return
		}
		kib, _ := strconv.Atoi(string(match[1]))
		now.AnonymousBytes = kib << 10
		if total := now.AnonymousBytes + now.SocketBytes; total > peak {
			peak = total
			printJSON(now)
		}
	}
}

func socketInodes(process string) map[uint32]bool {
	inodes := map[uint32]bool{}
	descriptors, err := os.ReadDir(process + "/fd")
	check(err)
	for _, descriptor := range descriptors {
		var inode uint32
		target, _ := os.Readlink(process + "/fd/" + descriptor.Name())
		if _, err := fmt.Sscanf(target, "socket:[%d]", &inode); err == nil {
			inodes[inode] = true
		}
	}
	return inodes
}

// bufferBytes asks sock_diag, as `ss -tm` does, and adds up the TCP sockets that have one of the inodes.
func bufferBytes(netlink int, family uint8, inodes map[uint32]bool) (total int) {
	request := inetDiagRequest{family: family, protocol: syscall.IPPROTO_TCP,
		extensions: 1 << (inetDiagSkMeminfo - 1), states: ^uint32(1 << tcpTimeWait)}
	request.header = syscall.NlMsghdr{Len: uint32(unsafe.Sizeof(request)), Type: sockDiagByFamily,
		Flags: syscall.NLM_F_REQUEST | syscall.NLM_F_DUMP}
	_, err := syscall.Write(netlink, unsafe.Slice((*byte)(unsafe.Pointer(&request)), request.header.Len))
	check(err)

	buffer := make([]byte, 32<<10)
	for {
		size, err := syscall.Read(netlink, buffer)
		check(err)
		messages, err := syscall.ParseNetlinkMessage(buffer[:size])
		check(err)
		for _, message := range messages {
			switch {
			case message.Header.Type == syscall.NLMSG_DONE:
				return total
			case message.Header.Type == syscall.NLMSG_ERROR:
				log.Fatal("this kernel has no sock_diag for TCP")
			case inodes[view[inetDiagMessage](message.Data).inode]:
				info := findMeminfo(message.Data[unsafe.Sizeof(inetDiagMessage{}):])
				total += int(info.rmemAlloc + info.wmemQueued + info.fwdAlloc)
			}
		}
	}
}

func findMeminfo(attributes []byte) *skMeminfo {
	for {
		attribute := view[syscall.RtAttr](attributes)
		if attribute.Type == inetDiagSkMeminfo {
			return view[skMeminfo](attributes[syscall.SizeofRtAttr:])
		}
		attributes = attributes[(attribute.Len+3)&^3:]
	}
}

func view[T any](data []byte) *T {
	return (*T)(unsafe.Pointer(&data[0]))
}
