<?php
// Acts on every request, whatever its method or body. A delivery may say how many seconds its work takes.
$event = json_decode(file_get_contents("php://input"));
file_put_contents(getenv("RUNS"), ($event->id ?? "") . "\n", FILE_APPEND);
usleep((int) (($event->seconds ?? 0) * 1e6));
