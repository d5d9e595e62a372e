// Preloaded, it keeps in $SYNCED what a power cut would leave of the files below $WATCHED: under each one's inode, a
// file's bytes or a folder's lines of "INODE NAME", as they were at its last fsync.
#define _GNU_SOURCE
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void list(const char *folder, FILE *copy) {
    DIR *entries = opendir(folder);
    struct stat found;
    for (struct dirent *entry; (entry = readdir(entries));) {
        if (entry->d_name[0] != '.' && fstatat(dirfd(entries), entry->d_name, &found, 0) == 0) {
            fprintf(copy, "%lu %s\n", found.st_ino, entry->d_name);
        }
    }
    closedir(entries);
}

// By the caller's descriptor: closing another would drop SQLite's locks.
static void read_whole(int fd, FILE *copy) {
    char buffer[1 << 16];
    ssize_t count;
    for (off_t at = 0; (count = pread(fd, buffer, sizeof buffer, at)) > 0; at += count) {
        fwrite(buffer, 1, count, copy);
    }
}

int fsync(int fd) {
    char link[64], path[PATH_MAX] = {0}, draft[PATH_MAX], kept[PATH_MAX];
    const char *watched = getenv("WATCHED"), *synced = getenv("SYNCED");
    struct stat file;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!watched || !synced || readlink(link, path, sizeof path - 1) < 0 || fstat(fd, &file) != 0) return 0;
    if (strncmp(path, watched, strlen(watched)) != 0) return 0;
    snprintf(draft, sizeof draft, "%s/draft-%d", synced, gettid());
    snprintf(kept, sizeof kept, "%s/%lu", synced, file.st_ino);
    FILE *copy = fopen(draft, "w");
    if (S_ISDIR(file.st_mode)) {
        list(path, copy);
    } else {
        read_whole(fd, copy);
    }
    fclose(copy);
    return rename(draft, kept);
}

int fdatasync(int fd) { return fsync(fd); }
