<?php
// PHP's server runs this for "/", and also for paths that name no file.
require __DIR__ . "/../script/deploy.php";
