-- These log-ins were kept in cookies, which a browser sends to every port of the host.
DELETE FROM tokens WHERE name GLOB 'web_[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]';
